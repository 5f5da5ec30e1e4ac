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


_OneLine = Annotated[str, BeforeValidator(lambda text: _printable(" ".join(str(text).split())))]
_File = Annotated[str, BeforeValidator(lambda file: _printable(normpath(str(file))))]


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Finding(FrozenModel):
    file: _File
    """The path from the repository's root, or "." for the whole repository."""
    line: int | None
    severity: Severity
    rule: _OneLine
    message: _OneLine

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class ArchitectureMetrics(FrozenModel):
    cycles: int | None
    modules: int
    imports: int
    max_fan_in: int
    max_fan_out: int
    depth: int


class PerformanceMetrics(FrozenModel):
    max_complexity: int | None
    mean_complexity: float
    functions: int
    complex_functions: int
    long_functions: int
    slow_patterns: int


class QualityMetrics(FrozenModel):
    score: float | None
    ruff_findings: int
    mypy_errors: int
    statements: int


class DocumentationMetrics(FrozenModel):
    documented_percent: float | None
    public: int
    undocumented: int


class SecurityMetrics(FrozenModel):
    high: int | None
    medium: int
    low: int


class PytestMetrics(FrozenModel):
    passed_percent: float | None
    """The share of passing tests among those not skipped. None if there were none, or they did not finish."""
    passed: int
    failed: int
    errors: int
    skipped: int


class CoverageMetrics(PytestMetrics):
    coverage_percent: float | None
    """The covered share of statements and branches together."""
    statements: int = 0
    missing_lines: int = 0
    branches: int = 0
    missing_branches: int = 0


class CoverageGain(FrozenModel):
    passed: int
    coverage_before: float
    coverage_percent: float


class AnalyzerReport(FrozenModel):
    analyzer: str
    summary: str
    metrics: SerializeAsAny[FrozenModel]
    findings: tuple[Finding, ...]
    """The findings, most severe first."""
    findings_left_out: int

    @classmethod
    def of(
        cls, analyzer: str, summary: str, metrics: FrozenModel, findings: Sequence[Finding], more: int = 0
    ) -> "AnalyzerReport":
        ordered = sorted(findings, key=lambda each: (SEVERITIES.index(each.severity), each.file, each.line or 0))
        if unreadable := {each.file for each in findings if each.rule in ("unreadable", "invalid-syntax", "E902")}:
            summary += f" It is incomplete, since {counted(len(unreadable), 'file')} could not be read."
        kept, left_out = tuple(ordered[:MAX_FINDINGS]), more + len(ordered[MAX_FINDINGS:])
        return cls(analyzer=analyzer, summary=summary, metrics=metrics, findings=kept, findings_left_out=left_out)


class ReceivedReport(FrozenModel):
    """An analyzer's report."""

    summary: str
    metrics: dict[str, float | None]
    findings: tuple[Finding, ...] = ()
    findings_left_out: int = 0


class ReleaseVerdict(FrozenModel):
    verdict: Literal["pass", "fail"]
    failed_checks: int
    """The gates that were missed, and the analyzers with no gate that could not run."""
    reason: str
    worst: tuple[str, ...] = ()


def percent(part: int, whole: int) -> float | None:
    """Return a percentage, rounded down so that rounding passes no gate."""
    return 10_000 * part // whole / 100 if whole else None


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
