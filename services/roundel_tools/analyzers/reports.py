"""What the analyzers return. The metric that a default gate reads is None if it could not be measured in full."""

from typing import Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, SerializeAsAny

Severity: TypeAlias = Literal["high", "medium", "low"]


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Finding(Value):
    file: str
    """From the repository's root; "." for the whole."""
    line: int | None
    severity: Severity
    rule: str
    message: str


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


class Report(Value):
    analyzer: str
    summary: str
    metrics: SerializeAsAny[Value]
    findings: tuple[Finding, ...]
    """The most severe first."""
    findings_left_out: int
