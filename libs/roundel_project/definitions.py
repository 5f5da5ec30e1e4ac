"""Reads the definitions of a project."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from roundel_contracts.base import Json
from roundel_contracts.origins import ProjectFiles
from roundel_contracts.problems import Flaw
from roundel_project import foreign_agents
from roundel_project.findings import FileFinding, UnreadableSource
from roundel_project.sources import MARKDOWN, YAML, Source, files_in, read_agent, read_team

FOLDERS = (
    ("agents", MARKDOWN, "agent"),
    (foreign_agents.FOLDER, MARKDOWN, "agent"),
    ("skills", MARKDOWN, "skill"),
    ("teams", YAML, "team"),
    ("workflows", YAML, "workflow"),
)


@dataclass(frozen=True)
class WorkflowListing:
    """A project's Python workflows, for a process that does not import them."""

    documents: dict[str, tuple[str, int, Json]] = field(default_factory=dict)
    """The file, line and document of each workflow, by name."""
    findings: tuple[FileFinding, ...] = ()


@dataclass
class ProjectDefinitions:
    sources: list[Source] = field(default_factory=list)
    errors: list[FileFinding] = field(default_factory=list)
    """The errors of files that are not in `sources`, such as those that could not be read."""
    warnings: list[FileFinding] = field(default_factory=list)

    @property
    def documents(self) -> tuple[Json, ...]:
        return tuple(source.document.value for source in self.sources)

    @property
    def broken(self) -> tuple[str, ...]:
        """The files that have errors."""
        return tuple(sorted({_printable(error.file) for error in self.errors}))

    @property
    def foreign(self) -> list[Source]:
        """The agents that were written for other tools."""
        agents = [source for source in self.sources if source.document.value["kind"] == "agent"]
        return [source for source in agents if foreign_agents.is_foreign(source.file, source.document)]

    def adapt(self, tools: Collection[str], models: Collection[str]) -> None:
        """Convert the `foreign` agents to use the available tools and models."""
        for source in self.foreign:
            self.warnings += source.locate(foreign_agents.adapt(source.file, source.document, tools, models))

    def files_of(self, folder: Path, name: str | None) -> ProjectFiles:
        """What the project in this folder defines, and where. `name` is the one in its `roundel.yaml`."""
        defined = {source.file: source.document.value["name"] for source in self.sources}
        return ProjectFiles(
            id=name or _printable(str(folder.resolve())),
            names={_printable(file): each for file, each in defined.items() if isinstance(each, str)},
            broken=self.broken,
        )

    def locate(self, flaws: Iterable[Flaw]) -> list[FileFinding]:
        """Find the files and lines of a server's flaws in `documents`, whose paths begin with `definitions` and an
        index.
        """
        inside = ((self.sources[int(flaw.path[1])], Flaw.at(flaw.path[2:], flaw.message)) for flaw in flaws)
        return [finding for source, flaw in inside for finding in source.locate([flaw])]


def read_definitions(project: Path) -> ProjectDefinitions:
    """Read the Markdown and YAML definitions. `add_workflows` adds those written in Python."""
    found = ProjectDefinitions()
    for folder, endings, kind in FOLDERS:
        for file in files_in(project, folder, MARKDOWN + YAML):
            name = file.relative_to(project).as_posix()
            if file.suffix.lower() not in endings:
                if file.stem.lower() != "readme":
                    found.warnings.append(FileFinding(name, 1, "", f"Skipped: {folder} are {endings[0]} files."))
                continue
            try:
                document = (read_agent if endings is MARKDOWN else read_team)(file, kind)
            except UnreadableSource as error:
                found.errors.append(FileFinding(name, error.line, "", str(error)))
                continue
            if document:
                found.sources.append(Source(name, document))
            else:
                message = "Skipped: an agent begins with front matter, between two lines of ---."
                found.warnings.append(FileFinding(name, 1, "", message))
    return found


def _printable(path: str) -> str:
    """The path as valid text, even if it is not UTF-8."""
    return path.encode(errors="backslashreplace").decode()
