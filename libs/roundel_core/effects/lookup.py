"""A look-up in memory, for an agent with `memory` or a pipeline's researcher. It only reads, so can be sent again."""

from roundel_contracts.base import Failure, Instant, Json
from roundel_contracts.events import Event, Payload
from roundel_contracts.events.memory import MemoryCompleted, MemoryFailed, MemoryOutcome, MemoryRequested
from roundel_contracts.ids import derived_id
from roundel_contracts.recall import MAX_QUERY_CHARS, Recall
from roundel_contracts.requests.documents import Retrieve
from roundel_core.agent import prompts
from roundel_core.effects.tool import stopped
from roundel_core.kernel.run import CANCELLED, Lookup, Next, OpenEffect, RunState, Step, on

ANSWERS = MemoryOutcome


def request(run: RunState, step: Step) -> MemoryRequested:
    assert step.lookup and step.lookup.query is not None
    snapshot = derived_id("snp", run.id, step.path, 1) if step.directives.researches else None
    return MemoryRequested(query=step.lookup.query, rewrites=step.lookup.rewrites or (), snapshot=snapshot)


def work_for(run: RunState, step: Step, *, workspace: str, traceparent: str) -> Retrieve:
    assert step.lookup and step.lookup.request
    return Retrieve(
        **dict(step.lookup.request),
        recall=step.lookup.recall,
        workspace=workspace,
        run=run.id,
        principal=run.started_by,
        traceparent=traceparent,
    )


def answered(run: RunState, seq: int, effect: OpenEffect, outcome: MemoryOutcome, now: Instant) -> Next:
    return [outcome]


def cancelled(seq: int, effect: OpenEffect, cause: Failure) -> Payload:
    return MemoryFailed(request_seq=seq, error=stopped(cause))


def prepare(step: Step) -> None:
    """Schedule a memory look-up of a new step's task, if the step gets context from memory."""
    recall = step.agent.definition.memory if step.agent else None
    if recall or step.directives.researches:
        step.lookup = Lookup(recall or Recall())
        look_for(step, step.input)


def look_for(step: Step, content: Json) -> None:
    if lookup := step.lookup:
        asked = [lookup.query, prompts.opening(content, ()).text if content is not None else step.directives.note]
        lookup.query, lookup.rewrites = "\n".join(filter(None, asked))[:MAX_QUERY_CHARS], None


@on(MemoryRequested)
def _requested(run: RunState, event: Event, data: MemoryRequested) -> None:
    step = run.steps[event.step]
    assert step.lookup
    step.lookup.request = data
    run.open_effect(event.seq, "lookup", step)


@on(MemoryCompleted, MemoryFailed)
def _answered(run: RunState, event: Event, data: MemoryCompleted | MemoryFailed) -> None:
    step = run.steps[event.step]
    lookup = step.lookup
    assert lookup
    run.close_effect(data.request_seq)
    if isinstance(data, MemoryFailed) and (lookup.recall.required or data.error.code == CANCELLED):
        lookup.failure = data.error
        return
    new = [each for each in getattr(data, "passages", ()) if each not in lookup.passages]
    lookup.query, lookup.passages, run.has_context = None, (*lookup.passages, *new), True
    if step.agent and isinstance(data, MemoryFailed):
        step.agent.conversation.inject(prompts.not_recalled(data.error), "memory")
    elif step.agent and new:
        step.agent.conversation.inject(prompts.recalled(new), "memory")
