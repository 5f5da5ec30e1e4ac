"""The project file that a definition came from. An edit may outlive that file, and a trigger may not."""

from typing import Annotated

from pydantic import Field

from roundel_contracts.base import Contract, StrictContract

_Path = Annotated[str, Field(min_length=1, max_length=4096)]


class Origin(Contract):
    """The file that a version of a definition was stored from."""

    project: str
    """The project's `id`."""
    file: str
    """The file's path inside the project."""


class ProjectFiles(StrictContract):
    """A project's current definition files. Triggers that it stored from other files are retired."""

    id: _Path
    """The `name` in the project's `roundel.yaml`, or else the absolute path of its folder."""
    names: dict[_Path, str] = Field(max_length=10_000)
    """The name that each file defines, by the file's path."""
    broken: tuple[_Path, ...] = Field(default=(), max_length=10_000)
    """The files that cannot be read or stored. The last version stored from each stays in force."""
