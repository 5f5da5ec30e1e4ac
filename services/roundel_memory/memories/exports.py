"""Reads an exported snapshot: JSON Lines, of the snapshot and then each of its memories."""

from typing import TypeVar

from pydantic import ValidationError

from roundel_contracts.base import Contract
from roundel_contracts.memories import Memory, Snapshot
from roundel_contracts.problems import Refused
from roundel_contracts.scrubbing import Scrubber
from roundel_contracts.values import parse

C = TypeVar("C", bound=Contract)


def read_export(export: str, scrubber: Scrubber) -> tuple[Snapshot, list[Memory]]:
    lines = [(number, line) for number, line in enumerate(export.split("\n"), 1) if line.strip()]
    if not lines:
        raise _refused("It is empty.")
    snapshot = _read(Snapshot, *lines[0], scrubber)
    memories = {each.id: each for each in (_read(Memory, *line, scrubber) for line in lines[1:])}
    if not snapshot.memories == len(memories) == len(lines) - 1:
        raise _refused(
            f"Its first line promises {snapshot.memories} memories, and {len(memories)} different ones follow."
        )
    return snapshot, list(memories.values())


def _read(model: type[C], number: int, line: str, scrubber: Scrubber) -> C:
    try:
        return model.model_validate(scrubber.value(parse(line)))
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join((*map(str, first["loc"][:1]), first["msg"]))
    except ValueError as error:
        cause = str(error)
    raise _refused(f"Line {number} is not a {model.__name__.lower()} ({cause.rstrip('.')}).")


def _refused(cause: str) -> Refused:
    return Refused(422, "invalid_export", f"Nothing was imported. {cause} Mend the file, or export it again.")
