"""Summarizes the syntax trees of a repository's files."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

from roundel_analyzers.reports import Finding
from roundel_analyzers.repository import Repository
from roundel_analyzers.sandbox import PYTHON, run_static, script


class Outline(NamedTuple):
    statements: int
    functions: Sequence[tuple[int, str, int]]
    """Each function's line, name and length."""
    public: Sequence[tuple[int, str, str, bool]]
    """Each public object's line, kind and name, and whether it has a docstring."""
    imports: Sequence[tuple[int, int, str, str]]
    """Each import's line, number of leading dots, module and imported name."""


def outlines_of(repository: Repository, files: Sequence[str]) -> tuple[dict[str, Outline], list[Finding]]:
    """Return each file's outline, and a finding for each file that cannot be read or parsed."""
    found = run_static(repository, "Python's parser", [*PYTHON, "-S", "-c", script("outline"), *files])
    unreadable = [_unreadable(file, *each["error"]) for file, each in found.items() if "error" in each]
    unreadable += [
        Finding(file=file, line=None, severity="high", rule="unreadable", message=why)
        for file, why in repository.unreadable_paths.items()
    ]
    return {file: Outline(**each) for file, each in found.items() if "error" not in each}, unreadable


def _unreadable(file: str, line: int, why: str) -> Finding:
    remedy = " Save it as UTF-8." if any(word in why for word in ("null bytes", "decode", "encoding", "utf-8")) else ""
    message = f"Python {sys.version_info.major}.{sys.version_info.minor} cannot read this file: {why}.{remedy}"
    return Finding(file=file, line=line, severity="high", rule="unreadable", message=message)
