"""Bugs in a workflow's code: how they differ from failures, and which line they are on."""

import asyncio
import traceback
from collections.abc import Iterable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from roundel.workflows.errors import WorkflowError
from roundel.workflows.loop import MADE_AT
from roundel_contracts.base import Failure
from roundel_values.json_values import shorten

AGENT_ERRORS: set[type[Exception]] = set()
"""The exceptions with which frameworks end an agent's run, as at a limit. They are no bugs. Adapters add them."""

_RUNTIME_PATHS = (
    str(Path(__file__).parents[1]),
    str(Path(asyncio.__file__).parent),
    contextmanager.__code__.co_filename,
)


class WorkflowBug(Exception):
    """Pauses the run, as `workflow_bug` or `workflow_changed`."""

    def __init__(self, code: str, message: str) -> None:
        self.cause = Failure(code=code, message=shorten(message, 2000))


def bug(message: str) -> WorkflowBug:
    return WorkflowBug("workflow_bug", message)


def changed(message: str) -> WorkflowBug:
    remedy = "Put the code back, or guard the change with ctx.patched. Take time and chance from ctx."
    return WorkflowBug("workflow_changed", f"{message} {remedy}")


def failure_of(error: BaseException) -> Failure | None:
    """The failure with which an exception ends the run, or None if the exception is a bug."""
    if isinstance(error, BaseExceptionGroup):
        failures = [failure_of(each) for each in error.exceptions]
        return failures[0] if all(failures) else None
    if isinstance(error, WorkflowError):
        return error.failure
    if isinstance(error, tuple(AGENT_ERRORS)):
        own = Failure(code="agent_failed", message=shorten(f"{type(error).__name__}: {error}", 2000))
        return error.__cause__.failure if isinstance(error.__cause__, WorkflowError) else own
    from_asyncio = type(error) is TimeoutError and not error.args
    return Failure(code="timeout", message="A timeout in the workflow's code ran out.") if from_asyncio else None


@dataclass(frozen=True, slots=True)
class SourceLines:
    """Names the innermost line that is the project's, or else the workflow's own first line."""

    project: Path
    workflow: CodeType

    def of_frame(self, frame: FrameType | None) -> str:
        while frame:
            if name := _name_in(self.project, frame.f_code.co_filename):
                return f"{name}:{frame.f_lineno}"
            frame = frame.f_back
        return MADE_AT.get() or self._first_own(())

    def of_task(self, task: "asyncio.Task[Any]") -> str:
        lines = []
        coroutine: object = task.get_coro()
        while frame := getattr(coroutine, "cr_frame", None):
            lines.append((frame.f_code.co_filename, frame.f_lineno))
            coroutine = getattr(coroutine, "cr_await", None)
        return self._first_own(reversed(lines))

    def bug_in(self, error: BaseException) -> WorkflowBug:
        while isinstance(error, BaseExceptionGroup):
            error = next(each for each in error.exceptions if not failure_of(each))
        lines = [(each.f_code.co_filename, line) for each, line in traceback.walk_tb(error.__traceback__)]
        remedy = " A workflow does no IO of its own: use ctx.step." if type(error) is NotImplementedError else ""
        return bug(f"{self._first_own(reversed(lines))} raised {type(error).__name__}: {error}{remedy}")

    def _first_own(self, lines: Iterable[tuple[str, int]]) -> str:
        for file, line in lines:
            if name := _name_in(self.project, file):
                return f"{name}:{line}"
        return f"{self.workflow.co_filename.removeprefix(f'{self.project}/')}:{self.workflow.co_firstlineno}"


@lru_cache(1024)
def _name_in(project: Path, file: str) -> str | None:
    """A file's path within the project, if it is the project's own."""
    is_own = file.startswith(f"{project}/") and not file.startswith(_RUNTIME_PATHS) and "site-packages" not in file
    return file.removeprefix(f"{project}/") if is_own else None
