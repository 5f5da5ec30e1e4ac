"""Runs ruff."""

from roundel_analyzers.reports import Finding, Severity
from roundel_analyzers.repository import Repository
from roundel_analyzers.sandbox import PYTHON, run_static

_CHECK = ("-m", "ruff", "check", "--no-cache", "--no-fix", "--no-fix-only", "--exit-zero", "--output-format=json")
_UNREADABLE = ("invalid-syntax", "E902")


def check(repository: Repository, *arguments: str) -> list[Finding]:
    """Run ruff. Findings about unreadable files have high severity; without E902, ruff would not report those."""
    findings = []
    for each in run_static(repository, "ruff", [*PYTHON, *_CHECK, "--extend-select=E902", *arguments]):
        rule, file = each["code"] or "invalid-syntax", each["filename"].partition("/copy/")[2]
        severity: Severity = "high" if rule in _UNREADABLE else "low"
        message = each["message"] + (". Save it as UTF-8." if rule == "E902" else "")
        findings.append(Finding(file=file, line=each["location"]["row"], severity=severity, rule=rule, message=message))
    return findings
