"""What the analyzers return. The metric that a default gate reads is None if it could not be measured in full."""

from collections.abc import Sequence
from posixpath import normpath
from typing import Annotated, Literal, TypeAlias, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, SerializeAsAny

Severity: TypeAlias = Literal["high", "medium", "low"]
SEVERITIES = get_args(Severity)

MAX_FINDINGS = 300
_MAX_CHARS = 500


def _printable(text: str) -> str:
    text = text if len(text) <= _MAX_CHARS else f"{text[: _MAX_CHARS - 1]}…"
    return "".join(each if each.isprintable() else "\ufffd" for each in text)


_WaitQueue = Annotated[str, BeforeValidator(lambda text: _printable(" ".join(str(text).split())))]
_File = Annotated[str, BeforeValidator(lambda file: _printable(normpath(str(file))))]


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Finding(Value):
    file: _File
    """From the repository's root; "." for the whole."""
    line: int | None
    severity: Severity
    rule: _WaitQueue
    message: _WaitQueue

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Architecture(Value):
    cycles: int | None
    modules: int
    imports: int
    max_fan_in: int
    max_fan_out: int
    depth: int


class Performance(Value):
    max_complexity: int | None
    mean_complexity: float
    functions: int
    complex_functions: int
    long_functions: int
    slow_patterns: int


class Quality(Value):
    score: float | None
    ruff_findings: int
    mypy_errors: int
    statements: int


class Documentation(Value):
    documented_percent: float | None
    public: int
    undocumented: int


class Security(Value):
    high: int | None
    medium: int
    low: int


class Tests(Value):
    passed_percent: float | None
    """Of those that were not skipped. None if there were none, or they did not finish."""
    passed: int
    failed: int
    errors: int
    skipped: int


class Coverage(Tests):
    coverage_percent: float | None
    """Of statements and branches together."""
    statements: int = 0
    missing_lines: int = 0
    branches: int = 0
    missing_branches: int = 0


class Gain(Value):
    passed: int
    coverage_before: float
    coverage_percent: float


class Report(Value):
    analyzer: str
    summary: str
    metrics: SerializeAsAny[Value]
    findings: tuple[Finding, ...]
    """The most severe first."""
    findings_left_out: int

    @classmethod
    def of(cls, analyzer: str, summary: str, metrics: Value, findings: Sequence[Finding], more: int = 0) -> "Report":
        ordered = sorted(findings, key=lambda each: (SEVERITIES.index(each.severity), each.file, each.line or 0))
        if unreadable := {each.file for each in findings if each.rule in ("unreadable", "invalid-syntax", "E902")}:
            summary += f" It is incomplete, since {counted(len(unreadable), 'file')} could not be read."
        kept, left_out = tuple(ordered[:MAX_FINDINGS]), more + len(ordered[MAX_FINDINGS:])
        return cls(analyzer=analyzer, summary=summary, metrics=metrics, findings=kept, findings_left_out=left_out)


class Received(Value):
    """An analyzer's report."""

    summary: str
    metrics: dict[str, float | None]
    findings: tuple[Finding, ...] = ()
    findings_left_out: int = 0


class Verdict(Value):
    verdict: Literal["pass", "fail"]
    failed_checks: int
    """The gates that were missed, and the analyzers with no gate that could not run."""
    reason: str
    worst: tuple[str, ...] = ()


def percent(part: int, whole: int) -> float | None:
    """Rounded down, so that rounding passes no gate."""
    return 10_000 * part // whole / 100 if whole else None


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
