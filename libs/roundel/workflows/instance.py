"""One run of a workflow's function: it is given its history, and says what it asks for next."""

import asyncio
import sys
import traceback
from collections.abc import Callable, Coroutine, Generator, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from types import FrameType
from typing import Any

from pydantic import ValidationError

from roundel.workflows import source
from roundel.workflows.context import WorkflowContext, to_json
from roundel.workflows.definition import Workflow
from roundel.workflows.errors import SignalTimeout, StepFailed, StepRejected, WorkflowError
from roundel.workflows.loop import BRANCHES, Branch, WorkflowLoop, has_unseen_error
from roundel_contracts.activations import (
    Asked,
    Command,
    CommandKind,
    Ending,
    Mistake,
    WorkflowDecision,
    WorkflowHistory,
    WorkflowStart,
)
from roundel_contracts.base import Failure, Json
from roundel_contracts.values import digest, shorten

_SAGAS: ContextVar[tuple[int, ...]] = ContextVar("sagas", default=())
_NOT_THE_USERS = (str(Path(__file__).parent), str(Path(asyncio.__file__).parent), contextmanager.__code__.co_filename)


class _CannotGoOn(Exception):
    def __init__(self, code: str, message: str) -> None:
        self.cause = Failure(code=code, message=shorten(message, 2000))


@dataclass(slots=True)
class _Open:
    """A step that the code has asked for, and whose ending it has not been given."""

    kind: CommandKind
    future: "asyncio.Future[Any]"
    branches: tuple[Branch, ...]
    function: Callable[[], Any] | None = None


@dataclass(slots=True)
class _No:
    """A review that was not approved, or a step that was cancelled and may hold one."""

    branches: tuple[Branch, ...]
    endings: int
    error: BaseException | None

    def guards(self, branches: tuple[Branch, ...]) -> bool:
        """It does not guard a task that was already running beside its own."""
        apart = next((other for own, other in zip(self.branches, branches, strict=False) if own != other), None)
        return apart is None or apart.began >= self.endings


class _Step(Coroutine[Any, Any, Any]):
    """A coroutine that tells its workflow if it is dropped without having been awaited."""

    def __init__(self, instance: "Instance", coroutine: Coroutine[Any, Any, Any], kind: str, where: str) -> None:
        self._instance, self._coroutine, self._number = instance, coroutine, next(instance.step_numbers)
        instance.unawaited[self._number] = kind, where

    def send(self, value: Any) -> Any:
        return self._begun().send(value)

    def throw(self, *error: Any) -> Any:
        return self._begun().throw(*error)

    def close(self) -> None:
        self._begun().close()

    def __await__(self) -> Generator[Any, None, Any]:
        return self._begun().__await__()

    def __hash__(self) -> int:
        return self._number

    def __del__(self) -> None:
        if forgotten := self._instance.unawaited.get(self._number):
            self._instance.forgotten = forgotten[1]
            self._coroutine.close()

    def _begun(self) -> Coroutine[Any, Any, Any]:
        self._instance.unawaited.pop(self._number, None)
        return self._coroutine


class Instance:
    """Use it from one thread at a time. After a mistake it is of no more use."""

    def __init__(
        self, workflow: Workflow[Any, Any], start: WorkflowStart, project: Path, *, probing: bool = False
    ) -> None:
        """A probe skips compensation, to learn whether the exception that led to it will be caught."""
        self.workflow, self.start, self.now = workflow, start, start.at
        self.step_numbers, self.unawaited, self.forgotten = count(), dict[int, tuple[str, str]](), ""
        self.loop = WorkflowLoop(lambda seconds: self._ask("sleep", "sleep", seconds, self.where()))  # type: ignore[abstract]
        self._project, self._probing = project, probing
        self._recorded: list[Asked] = []
        self._ended: list[Ending] = []
        self._seen, self._patches = -1, dict[str, None]()
        self._asked: list[Asked] = []
        self._new: dict[int, Command] = {}
        self._open: dict[int, _Open] = {}
        self._cancelled: set[int] = set()
        self._noes: dict[int, _No] = {}
        self._sagas, self._saga_numbers = dict[int, None](), count()
        self._suspected = self._dropped = False
        self._main: asyncio.Task[Any] | None = None

    def can_take(self, history: WorkflowHistory) -> bool:
        """Whether it holds all that comes before this part of the history, and no endings beyond it."""
        told = history.ended_from + len(history.ended)
        return history.asked_from <= len(self._recorded) and history.ended_from <= len(self._ended) <= told

    def activate(self, history: WorkflowHistory) -> WorkflowDecision:
        checked = min(len(self._recorded), len(self._asked))
        self._recorded += history.asked[len(self._recorded) - history.asked_from :]
        self._ended += history.ended[len(self._ended) - history.ended_from :]
        self._seen = history.seen
        self._patches |= dict.fromkeys(history.patches)
        try:
            self._catch_up(checked)
            return self._decision()
        except _CannotGoOn as mistake:
            return WorkflowDecision(mistake=Mistake(cause=mistake.cause))

    def function_of(self, number: int) -> Callable[[], Any] | None:
        return self._open[number].function if number in self._open else None

    def drop(self) -> None:
        """Let the coroutine go. Its `finally` and `except` blocks run, and nothing that they ask for is sent."""
        self._dropped = True
        for task in list(self.loop.tasks):
            task.cancel()
        self.loop.run_until_idle()

    # For the context

    def step(
        self, kind: CommandKind, name: str, input: Json, *, read: Callable[[Json], Any] | None = None, **more: Any
    ) -> Coroutine[Any, Any, Any]:
        async def run() -> Any:
            output = await self._ask(kind, name, input, where, **more)
            return read(output) if read else output

        where = self.where()
        return _Step(self, run(), kind, where)

    def patched(self, id: str) -> bool:
        if self.loop.endings > self._seen:
            self._patches[id] = None
        return id in self._patches

    @contextmanager
    def saga(self) -> Iterator[int]:
        number, around = next(self._saga_numbers), _SAGAS.get()
        self._sagas[number] = None
        _SAGAS.set((*around, number))
        try:
            yield number
        finally:
            _SAGAS.set(around)
            del self._sagas[number]

    async def undo(self, saga: int, error: BaseException) -> None:
        is_new = len(self._asked) >= len(self._recorded)
        if self._dropped or (self._probing and is_new):
            return
        self._suspected |= is_new and not _failure_of(error) and not isinstance(error, asyncio.CancelledError)
        for number, each in list(self._open.items()):
            if saga in self._asked[number].sagas and each.kind != "undo":
                each.future.cancel()
                self._cancelled.add(number)
        await asyncio.shield(self._ask("undo", str(saga), None, self.where()))

    def where(self, frame: FrameType | None = None) -> str:
        """The innermost line of the user's code."""
        frames = traceback.walk_stack(frame or sys._getframe(1))
        return self._line_in([(each.f_code.co_filename, line) for each, line in frames], innermost_first=True)

    # Running

    def _ask(
        self,
        kind: CommandKind,
        name: str,
        input: Json,
        where: str,
        function: Callable[[], Any] | None = None,
        **more: Any,
    ) -> "asyncio.Future[Any]":
        if self._dropped:
            raise asyncio.CancelledError
        number, branches = len(self._asked), BRANCHES.get()
        what = kind if kind in ("review", "sleep", "undo") else f"{kind} {name}"
        asked = Asked(what=what, digest=digest([input, more.get("value")])[:16], where=where, sagas=_SAGAS.get())
        self._asked.append(asked)
        if number >= len(self._recorded):
            guards = self._guards(branches) if kind in ("call", "run") else ()
            self._new[number] = Command(kind=kind, name=name, asked=asked, input=input, guarded_by=guards, **more)
        future = _Future(loop=self.loop)
        future.on_cancel = lambda: self._cancel(number)
        self._open[number] = _Open(kind, future, branches, function)
        return future

    def _guards(self, branches: tuple[Branch, ...]) -> tuple[int, ...]:
        self._noes = {number: it for number, it in self._noes.items() if not (it.error and source.is_named(it.error))}
        return tuple(number for number, it in self._noes.items() if it.guards(branches))

    def _cancel(self, number: int) -> None:
        self._cancelled.add(number)
        if (step := self._open[number]).kind in ("review", "run"):
            self._noes[number] = _No(step.branches, self.loop.endings, None)

    def _catch_up(self, checked: int) -> None:
        """Endings are given one at a time, in the order in which they came, each once the code has come to rest."""
        if self._main is None:
            self.loop.now = self.now.timestamp()
            self._main = Context().run(self.loop.create_task, self._run())
        while True:
            self.loop.run_until_idle()
            for number in range(checked, checked := min(len(self._recorded), len(self._asked))):
                self._compare(number)
            if self.loop.stopped or self.loop.endings == len(self._ended):
                return
            self._give(self._ended[self.loop.endings])

    async def _run(self) -> Json:
        try:
            arguments = self.workflow.arguments(self.start.input)
        except ValidationError as error:
            if self._recorded:
                raise
            raise WorkflowError(f"The input does not fit {self.workflow.name}: {error}", "invalid_input") from None
        try:
            result = await self.workflow.function(WorkflowContext(self), **arguments)
        except SystemExit as error:  # A task would let it through, and end the worker's thread.
            raise RuntimeError("A workflow may not exit.").with_traceback(error.__traceback__) from None
        return to_json(self.workflow.output.validate_python(result))

    def _compare(self, number: int) -> None:
        self._new.pop(number, None)
        then, now = self._recorded[number], self._asked[number]
        if (then.what, then.digest) != (now.what, now.digest):
            how = "with other arguments than before" if then.what == now.what else f"where it had `{then.what}`"
            raise _changed(f"{now.where} asks for `{now.what}` as step {number + 1}, {how} (at {then.where}).")

    def _give(self, ending: Ending) -> None:
        if (step := self._open.pop(ending.number, None)) is None:
            raise self._no_longer_asked()
        self.loop.endings += 1
        self.now, self.loop.now = ending.at, ending.at.timestamp()
        self._cancelled.discard(ending.number)
        error = _raised(ending, ending.error, step.kind) if ending.error else None
        if not ending.guards:
            self._noes.pop(ending.number, None)
        elif not step.future.done():
            self._noes[ending.number] = _No(step.branches, self.loop.endings, error if ending.rejected else None)
        if not step.future.done():
            step.future.set_exception(error) if error else step.future.set_result(ending.output)

    # What it comes to

    def _decision(self) -> WorkflowDecision:
        main = self._main
        assert main
        if len(self._asked) < len(self._recorded):
            raise self._no_longer_asked()
        unawaited = (
            where for kind, where in self.unawaited.values() if main.done() or (kind == "review" and self._new)
        )
        error = self._error_of(main) if main.done() else None
        if where := None if error else self.forgotten or next(unawaited, None):
            raise _bug(f"{where} makes a step and does not wait for it. Put `await` before it.")
        if self._suspected and not self._probing:
            self._require_that_it_is_caught()
        first, state = len(self._recorded), {"patches": tuple(self._patches), "sagas": tuple(self._sagas)}
        if main.done():
            unwanted = tuple(number for number in self._open if number < first)
            return WorkflowDecision(
                first=first, cancels=unwanted, done=True, output=None if error else main.result(), error=error, **state
            )
        if self._open.keys() <= self._cancelled and not self._cancelled:
            raise _bug(f"{self._waiting_at(main)} waits for something that is no step, and that can never come.")
        return WorkflowDecision(
            first=first, commands=tuple(self._new.values()), cancels=tuple(sorted(self._cancelled)), **state
        )

    def _error_of(self, main: "asyncio.Task[Any]") -> Failure | None:
        """The failure that the code has ended with. A bug, also in a task that nobody waited for, is raised."""
        if main.cancelled():
            raise _bug(f"{self._line_in([])} was cancelled by its own code.")
        unseen = [task for task in self.loop.tasks if task is not main and has_unseen_error(task)]
        for error in filter(None, (task.exception() for task in (main, *unseen))):
            if _failure_of(error) is None:
                raise self._bug_in(error)
        return _failure_of(own) if (own := main.exception()) else None

    def _require_that_it_is_caught(self) -> None:
        """A bug inside a saga must only pause the run. Compensation is a write, and could not be taken back."""
        self._suspected = False
        probe = Instance(self.workflow, self.start, self._project, probing=True)
        parts = {"asked": tuple(self._recorded), "ended": tuple(self._ended), "patches": tuple(self._patches)}
        mistake = probe.activate(WorkflowHistory(**parts, seen=self._seen)).mistake
        probe.drop()
        if mistake:
            raise _CannotGoOn(mistake.cause.code, mistake.cause.message)

    def _no_longer_asked(self) -> _CannotGoOn:
        assert self._main
        if (
            self._main.done()
            and not self._main.cancelled()
            and (error := self._main.exception())
            and not _failure_of(error)
        ):
            return self._bug_in(error)
        then = self._recorded[min(len(self._asked), len(self._recorded) - 1)]
        return _changed(
            f"The code no longer comes to `{then.what}`, which was step {len(self._asked) + 1} (at {then.where})."
        )

    def _bug_in(self, error: BaseException) -> _CannotGoOn:
        while isinstance(error, BaseExceptionGroup):
            error = next(each for each in error.exceptions if not _failure_of(each))
        where = self._line_in([(each.filename, each.lineno or 0) for each in traceback.extract_tb(error.__traceback__)])
        remedy = " A workflow does no IO of its own: use ctx.step." if type(error) is NotImplementedError else ""
        return _bug(f"{where} raised {type(error).__name__}: {error}{remedy}")

    def _waiting_at(self, task: "asyncio.Task[Any]") -> str:
        lines = []
        coroutine: object = task.get_coro()
        while frame := getattr(coroutine, "cr_frame", None):
            lines.append((frame.f_code.co_filename, frame.f_lineno))
            coroutine = getattr(coroutine, "cr_await", None)
        return self._line_in(lines)

    def _line_in(self, lines: list[tuple[str, int]], *, innermost_first: bool = False) -> str:
        """The innermost of these that is the project's, or else the workflow's own first line."""
        root, code = f"{self._project}/", self.workflow.function.__code__
        ours = (it for it in (lines if innermost_first else lines[::-1]) if not it[0].startswith(_NOT_THE_USERS))
        own = (it for it in ours if it[0].startswith(root) and "site-packages" not in it[0])
        file, line = next(own, (code.co_filename, code.co_firstlineno))
        return f"{file.removeprefix(root)}:{line}"


class _Future(asyncio.Future[Any]):
    """Tells its workflow at once when it is cancelled. A callback would come after the code had gone on."""

    on_cancel: Callable[[], None]

    def cancel(self, msg: Any = None) -> bool:
        if cancelled := super().cancel(msg):
            self.on_cancel()
        return cancelled


def _raised(ending: Ending, failure: Failure, kind: CommandKind) -> WorkflowError:
    timed_out = kind == "wait" and failure.code == "timeout"
    error = (StepRejected if ending.rejected else SignalTimeout if timed_out else StepFailed)(failure.message)
    error.failure = failure
    return error


def _failure_of(error: BaseException) -> Failure | None:
    """None if the exception is a bug."""
    if isinstance(error, BaseExceptionGroup):
        failures = [_failure_of(each) for each in error.exceptions]
        return failures[0] if all(failures) else None
    if isinstance(error, WorkflowError):
        return error.failure
    from_asyncio = type(error) is TimeoutError and not error.args
    return Failure(code="timeout", message="A timeout in the workflow's code ran out.") if from_asyncio else None


def _bug(message: str) -> _CannotGoOn:
    return _CannotGoOn("workflow_bug", message)


def _changed(message: str) -> _CannotGoOn:
    remedy = "Put the code back, or guard the change with ctx.patched. Take time and chance from ctx."
    return _CannotGoOn("workflow_changed", f"{message} {remedy}")
