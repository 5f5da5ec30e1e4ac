"""Activations of a Python workflow: its code is told how its steps have ended, and says what it asks for next.

Steps are numbered from 0, in the order in which the code asked for them.
"""

from typing import Literal, TypeAlias

from roundel_contracts.base import Contract, Failure, Instant, Json, seldom
from roundel_contracts.policies import Policy

CommandKind: TypeAlias = Literal["call", "run", "review", "sleep", "wait", "step", "undo"]


class Asked(Contract):
    """A step that a workflow's code has asked for. The code must ask for the same whenever it is run again."""

    what: str
    """Such as `call refund`."""
    digest: str
    """Of all that it was given."""
    where: str
    """The file and the line."""
    sagas: tuple[int, ...] = seldom(())
    """The `ctx.saga()` blocks around it."""
    keeps_original: bool = seldom(False)
    """Of a review: True if the code may go on to use the value that it shows, besides the one that it is given."""


class Command(Contract):
    """A step that is to begin."""

    kind: CommandKind
    name: str
    asked: Asked
    input: Json = None
    value: Json = None
    """What a review shows."""
    policy: Policy | None = None
    timeout_seconds: float | None = None
    output_schema: dict[str, Json] | None = None
    """What an agent must answer with, or a reviewer's edit must fit. A review with none cannot be edited."""
    documents: tuple[dict[str, Json], ...] = ()
    """The definitions of a target that was built in Python."""
    guarded_by: tuple[int, ...] = ()
    """The steps before it that were not approved, or were cancelled, and that the code has not named."""
    after_giving_up: bool = False
    """True if the code has cancelled the same step before, which may have written all the same."""


class Ending(Contract):
    """How a step ended."""

    number: int
    at: Instant
    output: Json = None
    error: Failure | None = seldom(None)
    rejected: bool = seldom(False)
    """True if that is because a person did not approve something."""
    guards: bool = seldom(False)
    """True if it is, or holds, a review that was not approved."""


class WorkflowStart(Contract):
    """All that a workflow's code sees before its first step. It stays the same in a fork."""

    workflow: str
    input: Json
    at: Instant
    run: str
    step: str
    workspace: str
    started_by: str
    metadata: dict[str, Json]


class WorkflowHistory(Contract):
    """What a workflow has asked for and been answered, from wherever its worker is thought to have come."""

    start: WorkflowStart | None = None
    """None if the history is not whole."""
    asked_from: int = 0
    asked: tuple[Asked, ...] = ()
    ended_from: int = 0
    ended: tuple[Ending, ...] = ()
    seen: int = -1
    """How many endings the code had been given when it last answered."""
    patches: tuple[str, ...] = ()


class Mistake(Contract):
    """Why a workflow's code cannot go on. Its run pauses until the code changes."""

    cause: Failure
    code: str = ""
    """The pool, and the version of the code that its worker had."""


class WorkflowDecision(Contract):
    """What a workflow's code does next."""

    first: int = 0
    """The number of the first of `commands`."""
    commands: tuple[Command, ...] = ()
    cancels: tuple[int, ...] = ()
    patches: tuple[str, ...] = ()
    sagas: tuple[int, ...] = ()
    """The blocks that are open."""
    unread: tuple[int, ...] = seldom(())
    """The waits that took a signal after the code had given up on them."""
    waived: tuple[int, ...] = seldom(())
    """If it has succeeded: the steps whose rejections the code has named."""
    done: bool = False
    output: Json = None
    error: Failure | None = None
    mistake: Mistake | None = None
