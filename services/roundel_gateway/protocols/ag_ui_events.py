"""Converts a run's updates to AG-UI events, in the order that clients check, omitting what the client already has."""

from collections.abc import Collection, Iterator, Sequence

from ag_ui import core as ui

from roundel_contracts.conversation import WITHDRAWN
from roundel_contracts.definitions import Agent, Team, code_of
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.reviews import CALL_APPROVALS, Review
from roundel_core.kernel.run import RunState
from roundel_core.members import walk_members
from roundel_gateway.protocols.follower import TextDelta, text_is_the_answer
from roundel_values.json_values import as_text

Events = Iterator[ui.BaseEvent]


class EventWriter:
    """Takes each update from the run's start, and emits nothing until all the `resumed` reviews have been requested."""

    def __init__(self, run: RunState, messages: Sequence[ui.Message], resumed: Collection[str]) -> None:
        self._run = run
        self._resumed_not_seen = set(resumed)
        said = [it for it in messages if isinstance(it, ui.AssistantMessage)]
        self._had = {it.id: len(it.content or "") for it in said}
        """How many characters of each message's upcoming text the client already has."""
        self._calls = {call.id for it in said for call in it.tool_calls or ()}
        self._results = {it.tool_call_id for it in messages if isinstance(it, ui.ToolMessage)}
        self._steps: dict[str, None] = {}
        self._writing: dict[str, None] = {}
        """The ids of the messages that are open."""
        self._turns: dict[str, str] = {}
        """The id of each agent's latest message."""
        self._call_of: dict[str, str | None] = {}
        """The tool call that each review is about."""
        self._revised: dict[int, str] = {}
        """The id of the message that replaces each model request's withdrawn draft."""
        self._last_text = ""
        self._guarded = False
        """True if a review or a gate may still reject what a step produces, so that none of it may be shown yet."""
        self._held_calls: dict[str, list[ui.BaseEvent]] = {}
        """The events of each open tool call of a guarded run. They are sent only if the call needs approval."""

    def events(self, update: Event | TextDelta) -> list[ui.BaseEvent]:
        was_silent = bool(self._resumed_not_seen)
        events = list(self._written(update) if isinstance(update, TextDelta) else self._of(update))
        if not was_silent:
            return events
        self._writing.clear()
        return [] if self._resumed_not_seen else [ui.StepStartedEvent(step_name=path) for path in self._steps]

    def closing(self) -> Events:
        """The events that must precede the stream's last one."""
        run = self._run
        if run.progress.status == "succeeded" and run.output is not None and not self._was_said():
            yield from self._text(self._id("output"), run.start.target, as_text(run.output))
        yield from (ui.TextMessageEndEvent(message_id=id) for id in self._writing)
        yield from (ui.StepFinishedEvent(step_name=path) for path in reversed(self._steps))

    def interrupt(self, review: Review) -> ui.Interrupt:
        answer = {
            "decision": {"enum": list(review.options)},
            "feedback": {"type": "string"},
            "value": {"description": "For `modify`. It must fit the review's `value_schema`."},
            "digest": {"const": review.digest},
        }
        other = "input_required" if review.kind == "question" else "confirmation"
        return ui.Interrupt(
            id=review.id,
            reason="tool_call" if review.kind in CALL_APPROVALS else other,
            message=review.message,
            tool_call_id=self._call_of[review.id],
            response_schema={"type": "object", "properties": answer},
            expires_at=review.expires_at.isoformat() if review.expires_at else None,
            metadata={"review": review.to_value()},
        )

    def _was_said(self) -> bool:
        """True if the last message was the run's output, even if that was then parsed as JSON."""
        root = self._run.root
        is_its_text = bool(root.agent and not root.review) and self._streams(root.path)
        return self._last_text == as_text(self._run.output) or is_its_text

    def _streams(self, step: str) -> bool:
        return not self._guarded or text_is_the_answer(self._run, step)

    def _id(self, part: int | str) -> str:
        return f"{self._run.id}-{part}"

    def _message_of(self, request: int) -> str:
        return self._revised.get(request) or self._id(request)

    def _written(self, update: TextDelta) -> Events:
        """The events for a text delta.

        AG-UI cannot retract text, so a withdrawn draft is marked, closed and replaced.
        """
        if not self._streams(update.step):
            return
        if update.replaces:
            if (draft := self._message_of(update.request_seq)) in self._writing:
                del self._writing[draft]
                yield ui.TextMessageContentEvent(message_id=draft, delta=f"\n\n{WITHDRAWN}")
                yield ui.TextMessageEndEvent(message_id=draft)
            self._revised[update.request_seq] = f"{draft}-answer"
        yield from self._text(self._message_of(update.request_seq), update.step, update.text)

    def _text(self, id: str, step: str, text: str) -> Events:
        had, self._had[id] = self._had.get(id, 0), max(0, self._had.get(id, 0) - len(text))
        if new := text[had:]:
            if id not in self._writing:
                self._writing[id] = None
                yield ui.TextMessageStartEvent(message_id=id, role="assistant", name=self._run.steps[step].name)
            yield ui.TextMessageContentEvent(message_id=id, delta=new)

    def _of(self, event: Event) -> Events:
        match data := event.data:
            case e.RunStarted():
                self._guarded = bool(data.breakpoints) or any(map(_may_review, data.definitions.values()))
            case e.StepStarted() if event.step not in self._steps:
                self._steps[event.step] = None
                yield ui.StepStartedEvent(step_name=event.step)
            case e.StepSucceeded() | e.StepFailed() | e.StepSkipped() | e.StepCancelled() if event.step in self._steps:
                del self._steps[event.step]
                yield ui.StepFinishedEvent(step_name=event.step)
            case e.ModelOutcome():
                id = self._turns[event.step] = self._message_of(data.request_seq)
                text = data.message.text if isinstance(data, e.ModelCompleted) else ""
                self._last_text = text if self._streams(event.step) else ""
                if id in self._writing:
                    del self._writing[id]
                    yield ui.TextMessageEndEvent(message_id=id)
            case e.ToolRequested(effect=id) if id not in self._calls:
                parent = self._turns.get(event.step, f"{id}-call")
                self._held_calls[id] = [
                    ui.ToolCallStartEvent(tool_call_id=id, tool_call_name=data.tool, parent_message_id=parent),
                    ui.ToolCallArgsEvent(tool_call_id=id, delta=as_text(data.arguments)),
                    ui.ToolCallEndEvent(tool_call_id=id),
                ]
                if self._streams(event.step):
                    yield from self._release(id)
            case e.ToolCompleted(effect=id) | e.ToolFailed(effect=id) if id in self._held_calls:
                del self._held_calls[id]
            case e.ToolCompleted(effect=id) | e.ToolFailed(effect=id) if id in self._calls and id not in self._results:
                outcome = as_text(data.result) if isinstance(data, e.ToolCompleted) else f"Error: {data.error.message}"
                content = f"{data.note}\n\n{outcome}" if data.note else outcome
                yield ui.ToolCallResultEvent(message_id=f"{id}-result", tool_call_id=id, content=content, role="tool")
            case e.ReviewRequested():
                self._call_of[data.id] = data.effect
                self._resumed_not_seen.discard(data.id)
                if data.effect and data.effect in self._held_calls:
                    yield from self._release(data.effect)

    def _release(self, call: str) -> list[ui.BaseEvent]:
        self._calls.add(call)
        return self._held_calls.pop(call)


def _may_review(definition: Agent | Team) -> bool:
    """True if a definition has a review, a gate or a breakpoint, or is Python code, which may ask for one."""
    members = [member for _, member in walk_members(definition)]
    has_checks = any(each.gates or each.breakpoints for each in (definition, *members))
    return has_checks or code_of(definition) is not None or any(member.review for member in members)
