"""A problem in a file."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class FileFinding:
    file: str
    """The file's path, relative to the project."""
    line: int
    key: str
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {f'{self.key}: ' if self.key else ''}{self.message}"


class UnreadableSource(Exception):
    """A file cannot be read any further."""

    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.line = line


class BadProject(Exception):
    def __init__(self, findings: list[FileFinding]) -> None:
        super().__init__("\n".join(map(str, findings)))
        self.findings = findings
