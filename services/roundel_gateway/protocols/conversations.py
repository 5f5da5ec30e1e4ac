"""Finds the run of a conversation's last request, so that the next one's history need not be stored again."""

from collections.abc import Sequence

from roundel_contracts.base import Json
from roundel_contracts.conversation import Turn
from roundel_store.database import Database
from roundel_store.statements import statements
from roundel_values.json_values import digest

SQL = statements(__file__)

_TELLING_TURNS = 3
"""A conversation is known by its end, since clients change their instructions and drop their oldest messages."""


async def last_run(database: Database, scope: Json, history: Sequence[Turn]) -> str | None:
    """None for an opening that several have made: erasing one's run must take nothing from another's."""
    if (asked := max((nth for nth, turn in enumerate(history) if turn["role"] == "user"), default=None)) is None:
        return None
    for mark in _marks(scope, history[: asked + 1]):
        runs = await database.rows(SQL["runs_of_conversation"], mark)
        if len(runs) == 1 or (runs and _answers(history[:asked])):
            return str(runs[0]["run"])
    return None


async def note_run(database: Database, scope: Json, turns: Sequence[Turn], run: str) -> None:
    """`turns` end with the run's input."""
    await database.rows(SQL["note_conversation"], _marks(scope, turns), run)


def _marks(scope: Json, turns: Sequence[Turn]) -> list[bytes]:
    """With the last message and, for a client that adds to that one only while it is the last, without it."""
    ends = [turns, *([turns[:-1]] if _answers(turns) > 1 else [])]
    return [bytes.fromhex(digest([scope, each[-_TELLING_TURNS:]])) for each in ends]


def _answers(turns: Sequence[Turn]) -> int:
    return sum(turn["role"] == "assistant" for turn in turns)
