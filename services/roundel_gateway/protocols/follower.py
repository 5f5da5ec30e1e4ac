"""Follows a run from its first event, with its agents' streamed text, and describes its status for clients."""

from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, suppress
from typing import NamedTuple, TypeAlias

from roundel_bus import subjects
from roundel_contracts.conversation import AssistantMessage
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.problems import Refused, Unavailable
from roundel_contracts.records import Record
from roundel_contracts.reviews import Review
from roundel_core.error_messages import unreadable
from roundel_core.kernel.run import RunState
from roundel_core.run import evolve
from roundel_gateway.context import RequestContext
from roundel_gateway.run_reader import RunErased
from roundel_gateway.streams.deltas import DeltaTracker
from roundel_models.reasoning import strip_reasoning


class TextDelta(NamedTuple):
    """The next piece of an agent's text in one turn. The pieces of a completed turn add up to its whole text."""

    step: str
    request_seq: int
    text: str
    replaces: bool = False
    """True if the turn's earlier pieces were reasoning, and are withdrawn."""


Update: TypeAlias = Event | TextDelta | None
"""An update from a run. None means "caught up", and repeats about once a second while nothing happens."""


class RunFollower:
    """Follows a run. `run` is its state as of the last update. The caller must have checked the run's workspace."""

    def __init__(self, ctx: RequestContext, id: str) -> None:
        self.run = RunState(id)
        self._ctx = ctx
        self._deltas = DeltaTracker(ctx.runtime.bus, id)
        self._given: dict[int, list[str]] = {}
        """The text pieces yielded so far for each open model request."""

    def updates(self, *, live_text: bool = False) -> "aclosing[AsyncGenerator[Update, None]]":
        """Iterate over updates until the run ends. Raises `Refused`, including when the gateway shuts down."""
        return aclosing(self._updates(live_text))

    async def until(self, holds: Callable[[RunState], bool] | None = None) -> RunState:
        """Wait until the run ends, or until `holds` is true of its latest committed state."""
        async with self.updates() as updates:
            async for update in updates:
                if update is None and holds and holds(self.run):
                    break
        return self.run

    async def _updates(self, live_text: bool) -> AsyncGenerator[Update, None]:
        ctx, run = self._ctx, self.run
        wanted = [subjects.events(ctx.workspace, run.id), *[subjects.deltas(ctx.workspace, run.id)] * live_text]
        async with ctx.gateway.hub.events(*wanted, keep=True) as subscriber:
            behind = True
            while True:
                with suppress(Unavailable):  # The run is safe meanwhile, and so its client may as well wait.
                    while behind:
                        records, behind = await ctx.runtime.log.read_stream(run.id, run.progress.seq)
                        for record in records:
                            for update in self._take(record):
                                yield update
                if run.ended:
                    return
                if ctx.runtime.draining.is_set():
                    detail = f"The gateway is shutting down, and {run.id} goes on. Send the same request again."
                    raise Unavailable(detail, "draining")
                if not behind:
                    yield None
                if live_text:
                    self._deltas.request_missed()
                heard = [message for each in await subscriber.next_batches() for message, _ in each.parsed]
                behind |= not heard or any(it.get("seq", it.get("request_seq")) > run.progress.seq for it in heard)
                for message in heard:
                    if "request_seq" in message and (new := self._deltas.new_in(message, run.progress.seq)):
                        given = self._given.setdefault(new["request_seq"], [])
                        if replaces := not new["offset"] and any(given):
                            given.clear()
                        given.append(new["text"])
                        if replaces or new["text"]:
                            yield TextDelta(new["step"], new["request_seq"], new["text"], replaces)

    def _take(self, record: Record) -> Iterator[Update]:
        if record.payload is None:
            raise RunErased(self.run.id)
        try:
            evolve(self.run, event := record.event())
        except Exception as error:
            raise unreadable(self.run.id, record.seq) from error
        self._deltas.passed(record.seq, record.type, record.step)
        if isinstance(data := event.data, e.ModelOutcome):
            given, agent = "".join(self._given.pop(data.request_seq, ())), self.run.steps[event.step].agent
            is_a_turn = not (agent and agent.request and (agent.request.summary_bytes or agent.request.rewrites))
            if isinstance(data, e.ModelCompleted) and is_a_turn and (text := _answer_in(data.message)) != given:
                yield TextDelta(event.step, data.request_seq, text.removeprefix(given), not text.startswith(given))
        yield event


def _answer_in(message: AssistantMessage) -> str:
    """A message's text without reasoning. A turn with signed tool calls is stored verbatim, so it may have some."""
    is_sealed = message.tool_calls and message.opaque and message.opaque.bound
    return strip_reasoning(message.text).answer if is_sealed else message.text


def pending_reviews(run: RunState) -> list[Review]:
    return [it for id, it in run.reviews.items() if it.status == "pending" and id not in run.never_asked]


def wait_reason(run: RunState) -> str:
    """A sentence on what the run waits for, or "" while it works. It does not tell a model how to decide a review."""
    match run.progress.status:
        case "waiting":
            return f"It waits for a person to decide {', '.join(it.id for it in pending_reviews(run))} in Roundel."
        case "sleeping":
            return "It waits for a timer or a signal."
        case "paused":
            return (
                f"It is paused until its code is mended: {run.paused_for.message}"
                if run.paused_for
                else "It is paused."
            )
    return ""


def is_paused_by_bug(run: RunState) -> bool:
    """True if a bug in a workflow's code has paused the run. No client should be left waiting for the fix."""
    return run.progress.status == "paused" and run.paused_for is not None


def text_is_the_answer(run: RunState, step: str) -> bool:
    """True if a step's last text will be the run's answer, with no schema, gate or person to check it first."""
    if step != run.start.target or not (agent := run.root.agent):
        return False
    return not (agent.definition.output_schema or run.root.checks.gates or run.root.checks.breakpoints)


def failure_of(run: RunState) -> Refused:
    """The error for a run that failed, was cancelled or is paused by a bug. It is a 424, which clients do not retry."""
    if run.paused_for and not run.ended:
        detail = f"The run {run.id} is still open, and the same request takes it up. {wait_reason(run)}"
        return Refused(424, run.paused_for.code, detail)
    if isinstance(run.end, e.RunCancelled):
        return Refused(424, "run_cancelled", f"The run {run.id} was cancelled: {run.end.reason}")
    assert run.error
    return Refused(424, run.error.code, f"The run {run.id} failed: {run.error.message}")
