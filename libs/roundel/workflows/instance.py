"""One run of a workflow's function: it replays its history, and returns the steps that it asks for next."""

import asyncio
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar
from copy import deepcopy
from itertools import count
from pathlib import Path
from types import FrameType
from typing import Any

from pydantic import ValidationError

from roundel.typed_values import describe_mismatch
from roundel.workflows import source
from roundel.workflows.bugs import SourceLines, WorkflowBug, bug, changed, failure_of
from roundel.workflows.context import WorkflowContext, to_json
from roundel.workflows.definition import Workflow
from roundel.workflows.errors import SignalTimeout, StepFailed, StepRejected, WorkflowError
from roundel.workflows.loop import BRANCHES, IN_A_GRAPH, Branch, WorkflowLoop, has_unseen_error
from roundel.workflows.steps import (
    DurableModelRequest,
    DurablePrompt,
    DurableToolCall,
    OpenStep,
    Refusal,
    StepCoroutine,
    StepFuture,
    Unawaited,
)
from roundel_contracts.activations import (
    Command,
    CommandKind,
    RequestedStep,
    StepEnding,
    WorkflowDecision,
    WorkflowFault,
    WorkflowHistory,
    WorkflowStart,
)
from roundel_contracts.base import Failure, Json
from roundel_contracts.conversation import LOST_RESULT
from roundel_values.durations import due_of
from roundel_values.json_values import digest

_SAGAS: ContextVar[tuple[int, ...]] = ContextVar("sagas", default=())
CURRENT: ContextVar["WorkflowInstance | None"] = ContextVar("instance", default=None)
"""The instance whose code is running."""


class WorkflowInstance:
    """A workflow's live coroutine. Use it from one thread at a time, and discard it after a mistake."""

    def __init__(
        self, workflow: Workflow[Any, Any], start: WorkflowStart, project: Path, *, probing: bool = False
    ) -> None:
        """A `probing` instance skips compensation, to learn whether the exception that led there will be caught."""
        self.workflow, self.start, self.now = workflow, start, start.at
        self.loop = WorkflowLoop(self._start_timer, self.where)  # type: ignore[abstract]
        self.prompts: dict[int | None, DurablePrompt] = {}
        """The prompt of each `durable` model request, by step number, with the answer as its last message."""
        self.conversations: dict[tuple[str, str], int] = {}
        """The step number of each conversation's latest request, by `durable` agent and first message."""
        self.kept: dict[object, Any] = {}
        """What `durable` agents keep for the whole run, such as the tools that their MCP servers have listed."""
        self._lines, self._unawaited = SourceLines(project, workflow.function.__code__), Unawaited()
        self._mistake: WorkflowBug | None = None
        """A bug that pauses the run, even if the code catches the exception that reported it."""
        self._probing = probing
        self._recorded: list[RequestedStep] = []
        self._ended: list[StepEnding] = []
        self._seen, self._patches = -1, dict[str, None]()
        self._asked: list[RequestedStep] = []
        self._new: dict[int, Command] = {}
        self._open: dict[int, OpenStep] = {}
        self._cancelled: set[int] = set()
        self._refusals: dict[int, Refusal] = {}
        self._waived: set[int] = set()
        self._cancelled_calls: set[tuple[str, str]] = set()
        """The calls and runs that the code has cancelled. Each may have written all the same."""
        self._unread: dict[int, int] = {}
        """The waits whose signals the code has not used, each with the number of endings delivered by then."""
        self._definitions: dict[str, Json] = {}
        self._sagas, self._saga_numbers, self._undone = dict[int, None](), count(), set[int]()
        self._suspected = self._dropped = False
        self._main: asyncio.Task[Any] | None = None

    def can_take(self, history: WorkflowHistory) -> bool:
        """True if the instance has all that precedes this part of the history, and no endings beyond it.

        Its last ending may have come by a `Continuation`, and the log may have recorded another.
        """
        known = len(self._ended) - history.ended_from
        if history.asked_from > len(self._recorded) or not 0 <= known <= len(history.ended):
            return False
        if known:
            return history.ended[known - 1].digest == self._ended[-1].digest
        return not self._ended or history.last_at == self._ended[-1].at

    def activate(self, history: WorkflowHistory) -> WorkflowDecision:
        checked = min(len(self._recorded), len(self._asked))
        self._recorded += history.asked[len(self._recorded) - history.asked_from :]
        self._ended += history.ended[len(self._ended) - history.ended_from :]
        self._seen = history.seen
        self._patches |= dict.fromkeys(history.patches)
        try:
            self._catch_up(checked)
            return self._decision()
        except WorkflowBug as mistake:
            return WorkflowDecision(mistake=WorkflowFault(cause=mistake.cause))

    def function_of(self, number: int) -> Callable[[], Any] | None:
        return self._open[number].function if number in self._open else None

    def own_of(self, number: int, asked: RequestedStep) -> DurableToolCall | DurableModelRequest | None:
        """The `durable` call or request of an open step, if it matches the step that was recorded."""
        step = self._open.get(number)
        return (
            step.own
            if step and (self._asked[number].what, self._asked[number].digest) == (asked.what, asked.digest)
            else None
        )

    def drop(self) -> None:
        """Cancel the coroutine. Its `finally` and `except` blocks run, and no step that they ask for is sent."""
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
            if kind == "call" and read and output == LOST_RESULT:
                remedy = "Fork the run at that call's `tool.completed`, and give the result as `tool_result`."
                self._mistake = bug(f"{where} uses the result of {name}, which was lost in a crash. {remedy}")
                raise self._mistake
            try:
                return read(output) if read else output
            except ValidationError as error:  # The step has been done, so code that tries again must not see this.
                why = describe_mismatch(error)
                self._mistake = bug(f"{where}: the result of {name} does not fit its return annotation. {why}")
                raise

        where = self.where()
        for document in more.get("documents", ()):
            if self._definitions.setdefault(document["name"], document) != document:
                raise ValueError(f"Two different definitions are called {document['name']}. Rename one.")
        return StepCoroutine(self._unawaited, run(), kind, where)

    @property
    def steps_asked(self) -> int:
        return len(self._asked)

    def own_step(self, kind: CommandKind, name: str, input: Json, **more: Any) -> "asyncio.Future[StepEnding]":
        """Begin a step of a `durable` agent. The future gives its whole ending, a failure too."""
        return self._ask(kind, name, input, self.where(), **more)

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
        if self._dropped or (self._probing and is_new) or self._undone.intersection(_SAGAS.get()):
            return
        self._undone.add(saga)
        self._suspected |= is_new and not failure_of(error) and not isinstance(error, asyncio.CancelledError)
        for number, each in list(self._open.items()):
            if saga in self._asked[number].sagas and each.kind != "undo":
                each.future.cancel()
                self._cancelled.add(number)
        await asyncio.shield(self._ask("undo", str(saga), None, self.where()))

    def where(self, frame: FrameType | None = None) -> str:
        """The innermost line of the user's code."""
        return self._lines.of_frame(frame or sys._getframe(1))

    # Running

    def _start_timer(self, seconds: float) -> "asyncio.Future[Any]":
        due_of(seconds, self.now)
        return self._ask("sleep", "sleep", seconds, self.where())

    def _ask(
        self,
        kind: CommandKind,
        name: str,
        input: Json,
        where: str,
        function: Callable[[], Any] | None = None,
        own: DurableToolCall | DurableModelRequest | None = None,
        **more: Any,
    ) -> "asyncio.Future[Any]":
        if self._dropped or (kind != "undo" and self._undone.intersection(_SAGAS.get())):
            raise asyncio.CancelledError
        number, branches = len(self._asked), BRANCHES.get()
        what = kind if kind in ("review", "sleep", "undo") else f"{kind} {name}"
        asked = RequestedStep(
            what=what,
            digest=digest([None if kind == "sleep" and IN_A_GRAPH.get() else input, more.get("value")])[:16],
            where=where,
            sagas=_SAGAS.get(),
            keeps_original=more.pop("keeps_original", False),
        )
        self._asked.append(asked)
        if number >= len(self._recorded):
            more["guarded_by"] = self._guards(branches) if kind in ("call", "run") else ()
            more["after_giving_up"] = (what, asked.digest) in self._cancelled_calls
            self._new[number] = Command(kind=kind, name=name, asked=asked, input=input, **more)
        future = StepFuture(loop=self.loop)
        future.on_cancel = lambda: self._cancel(number)
        self._open[number] = OpenStep(kind, future, branches, function, own)
        return future

    def _guards(self, branches: tuple[Branch, ...]) -> tuple[int, ...]:
        self._waive_named()
        return tuple(number for number, it in self._refusals.items() if it.guards(branches))

    def _waive_named(self) -> None:
        for number in [number for number, it in self._refusals.items() if it.error and source.is_named(it.error)]:
            del self._refusals[number]
            self._waived.add(number)

    def _cancel(self, number: int) -> None:
        self._cancelled.add(number)
        if (step := self._open[number]).kind in ("review", "run"):
            self._refusals[number] = Refusal(step.branches, self.loop.endings, None)
        if step.kind in ("call", "run"):
            self._cancelled_calls.add((self._asked[number].what, self._asked[number].digest))

    def _catch_up(self, checked: int) -> None:
        """Deliver the endings one at a time, in their recorded order, each once the code is idle."""
        if self._main is None:
            self.loop.now = self.now.timestamp()
            self._main = Context().run(self.loop.create_task, self._run())
        while True:
            self.loop.run_until_idle()
            for number in range(checked, checked := min(len(self._recorded), len(self._asked))):
                self._compare(number)
            if self.loop.stopped or self.loop.endings == len(self._ended):
                return
            self._deliver(self._ended[self.loop.endings])

    async def _run(self) -> Json:
        CURRENT.set(self)
        try:
            arguments = self.workflow.arguments(deepcopy(self.start.input))
        except ValidationError as error:
            if self._recorded:
                raise
            message = f"The input does not fit {self.workflow.name}. {describe_mismatch(error)}"
            raise WorkflowError(message, "invalid_input") from None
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
            raise changed(f"{now.where} asks for `{now.what}` as step {number + 1}, {how} (at {then.where}).")
        if then.sagas != now.sagas:  # Writes are undone by the numbers that were recorded.
            raise changed(f"{now.where} asks for `{now.what}` as step {number + 1}, in other sagas than before.")

    def _deliver(self, ending: StepEnding) -> None:
        if (step := self._open.pop(ending.number, None)) is None:
            raise self._no_longer_asked()
        self.loop.endings += 1
        self.now, self.loop.now = ending.at, ending.at.timestamp()
        self._cancelled.discard(ending.number)
        error = _raised(ending, ending.error, step.kind) if ending.error else None
        if not ending.guards:
            self._refusals.pop(ending.number, None)
        elif not step.future.done():
            self._refusals[ending.number] = Refusal(
                step.branches, self.loop.endings, error if ending.rejected else None
            )
        if step.kind == "wait" and not error and not self._is_wanted(step):
            self._pass_on_signal(ending)
        if step.own and not step.future.done():
            step.future.set_result(ending)
        elif not step.future.done():
            step.future.set_exception(error) if error else step.future.set_result(deepcopy(ending.output))

    def _is_wanted(self, step: OpenStep) -> bool:
        return not (step.future.done() or (self._main and self._main.done()))

    def _pass_on_signal(self, ending: StepEnding) -> None:
        """Pass a signal that a cancelled wait took to the next matching wait, or mark it to be put back."""
        wanted = self._asked[ending.number].digest
        for number, step in self._open.items():
            if step.kind == "wait" and self._asked[number].digest == wanted and self._is_wanted(step):
                self._cancelled.add(number)
                step.future.set_result(deepcopy(ending.output))
                return
        self._unread[ending.number] = self.loop.endings

    # What it comes to

    def _decision(self) -> WorkflowDecision:
        main = self._main
        assert main
        if self._mistake:
            raise self._mistake
        if len(self._asked) < len(self._recorded):
            raise self._no_longer_asked()
        unawaited = (
            where for kind, where in self._unawaited.held.values() if main.done() or (kind == "review" and self._new)
        )
        error = self._error_of(main) if main.done() else None
        if where := None if error else self._unawaited.dropped or next(unawaited, None):
            raise bug(f"{where} makes a step and does not wait for it. Put `await` before it.")
        if self._suspected and not self._probing:
            self._pause_if_uncaught()
        undoing = (self._asked[number].sagas[-1] for number, step in self._open.items() if step.kind == "undo")
        self._unread = {number: nth for number, nth in self._unread.items() if nth > self._seen}
        first = len(self._recorded)
        state = {"patches": tuple(self._patches), "sagas": (*self._sagas, *undoing), "unread": tuple(self._unread)}
        if main.done():
            self._waive_named()
            state["waived"] = () if error else tuple(sorted(self._waived))
            unwanted = tuple(number for number in self._open if number < first)
            return WorkflowDecision(
                first=first, cancels=unwanted, done=True, output=None if error else main.result(), error=error, **state
            )
        if not self._open:
            raise bug(f"{self._lines.of_task(main)} waits for something that is no step, and that can never come.")
        return WorkflowDecision(
            first=first, commands=tuple(self._new.values()), cancels=tuple(sorted(self._cancelled)), **state
        )

    def _error_of(self, main: "asyncio.Task[Any]") -> Failure | None:
        """The failure that the code has ended with. A bug, also in a task that nobody waited for, is raised."""
        if main.cancelled():
            raise bug(f"{self._lines.of_frame(None)} was cancelled by its own code.")
        unseen = [task for task in self.loop.tasks if task is not main and has_unseen_error(task)]
        for error in filter(None, (task.exception() for task in (main, *unseen))):
            if failure_of(error) is None:
                raise self._lines.bug_in(error)
        return failure_of(own) if (own := main.exception()) else None

    def _pause_if_uncaught(self) -> None:
        """Replay in a probe, and pause if the saga's exception is a bug, since compensation cannot be taken back."""
        self._suspected = False
        probe = WorkflowInstance(self.workflow, self.start, self._lines.project, probing=True)
        parts = {"asked": tuple(self._recorded), "ended": tuple(self._ended), "patches": tuple(self._patches)}
        mistake = probe.activate(WorkflowHistory(**parts, seen=self._seen)).mistake
        probe.drop()
        if mistake:
            raise WorkflowBug(mistake.cause.code, mistake.cause.message)

    def _no_longer_asked(self) -> WorkflowBug:
        assert self._main
        if (
            self._main.done()
            and not self._main.cancelled()
            and (error := self._main.exception())
            and not failure_of(error)
        ):
            return self._lines.bug_in(error)
        then = self._recorded[min(len(self._asked), len(self._recorded) - 1)]
        return changed(
            f"The code no longer comes to `{then.what}`, which was step {len(self._asked) + 1} (at {then.where})."
        )


def _raised(ending: StepEnding, failure: Failure, kind: CommandKind) -> WorkflowError:
    timed_out = kind == "wait" and failure.code == "timeout"
    return (StepRejected if ending.rejected else SignalTimeout if timed_out else StepFailed).of(failure)
