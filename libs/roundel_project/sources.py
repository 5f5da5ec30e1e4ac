"""Finds a project's files, and reads their text, YAML and front matter."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from roundel_contracts.base import NAME_PATTERN
from roundel_contracts.problems import Flaw
from roundel_project.findings import FileFinding, UnreadableSource
from roundel_project.foreign_agents import read_front_matter
from roundel_project.text import BadEncoding, NotText, decode
from roundel_project.yaml_parser import YamlDocument, most_bytes, read_yaml, too_large

YAML = (".yaml", ".yml")
MARKDOWN = (".md", ".markdown")

_FRONT_MATTER = re.compile(r"(\s*---[ \t]*\n)(.*?)^(?:---|\.\.\.)[ \t]*$\n?(.*)", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Source:
    file: str
    document: YamlDocument

    def locate(self, flaws: Iterable[Flaw]) -> list[FileFinding]:
        return [FileFinding(self.file, self.document.line_of(flaw.path), flaw.field, flaw.message) for flaw in flaws]


def entries(folder: Path, *names: str) -> list[Path]:
    """The entries of a folder that have one of these names, in any letter case."""
    return sorted(entry for entry in folder.iterdir() if entry.name.lower() in names)


def files_in(project: Path, folder: str, endings: tuple[str, ...]) -> list[Path]:
    """The files with these endings in a folder and its subfolders. Hidden files, such as editors leave, are skipped."""
    roots = [project]
    for name in folder.split("/"):
        roots = [entry for root in roots for entry in entries(root, name) if entry.is_dir()]
    return sorted(
        file
        for root in roots
        for file in root.rglob("*")
        if file.suffix.lower() in endings
        and file.is_file()
        and not any(part.startswith((".", "~$")) for part in file.relative_to(root).parts)
    )


def read_text(file: Path) -> str:
    try:
        if file.stat().st_size > 2 * (most := most_bytes()):  # UTF-16 takes two bytes for one.
            raise UnreadableSource(f"This file is {too_large(most)}")
        text, _ = decode(file.read_bytes())
    except BadEncoding as error:
        raise UnreadableSource(str(error)) from None
    except NotText as error:
        raise UnreadableSource(f"{error} Save it as UTF-8.") from None
    except OSError as error:
        raise UnreadableSource(f"This file cannot be read: {error.strerror}.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_team(file: Path, kind: str = "team") -> YamlDocument:
    return _named(read_yaml(read_text(file)), file, kind)


def read_agent(file: Path, kind: str = "agent") -> YamlDocument | None:
    """Read an agent's or a skill's file. Return None for an agent without front matter. A skill needs none."""
    text = read_text(file)
    parts = _FRONT_MATTER.match(text)
    if parts is None:
        if re.match(r"\s*---[ \t]*\n", text):
            raise UnreadableSource("The front matter never ends. Put a line of --- after it.")
        return (
            _named(YamlDocument({"prompt": text.strip()}), file, kind)
            if kind == "skill" and file.stem.lower() != "readme"
            else None
        )
    opening, front_matter, prompt = parts.groups()
    document = read_front_matter(front_matter, opening.count("\n") + 1)
    document.value = {} if document.value is None else document.value
    document = _named(document, file, kind)
    if prompt.strip() and "prompt" in document.value:
        raise UnreadableSource("The prompt is both here and below. Keep one.", document.line_of(("prompt",)))
    document.value.setdefault("prompt", prompt.strip())
    return document


def _named(document: YamlDocument, file: Path, kind: str) -> YamlDocument:
    if not isinstance(document.value, dict):
        raise UnreadableSource("Give keys with values here, such as `name: support`.", document.line_of(()))
    if "name" not in document.value and not re.fullmatch(NAME_PATTERN, file.stem):
        raise UnreadableSource(
            "This file's name cannot name a definition. Add `name:`, with letters, digits, '_' and '-'."
        )
    document.value = {"kind": kind, "name": file.stem, **document.value}
    return document
