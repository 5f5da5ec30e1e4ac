"""Look-ups in memory."""

from roundel_contracts.base import Json
from roundel_contracts.events import Event
from roundel_contracts.events.outside import MemoryCompleted, MemoryFailed, MemoryRequested
from roundel_contracts.recalling import MAX_QUERY_CHARS, Recall
from roundel_core.agent import wording
from roundel_core.run.evolve.handlers import on
from roundel_core.run.state import CANCELLED, Recalling, Run, Step


def begin(step: Step) -> None:
    recall = step.mind.agent.memory if step.mind else None
    if recall or step.brief.researches:
        step.recalling = Recalling(recall or Recall(), None)
        look_for(step, step.input)


def look_for(step: Step, content: Json) -> None:
    if recalling := step.recalling:
        asked = [recalling.query, wording.opening(content, ()).text if content is not None else step.brief.note]
        recalling.query, recalling.rewrites = "\n".join(filter(None, asked))[:MAX_QUERY_CHARS], None


@on(MemoryRequested)
def _requested(run: Run, event: Event, data: MemoryRequested) -> None:
    step = run.recalls[event.seq] = run.steps[event.step]
    assert step.recalling
    step.recalling.request, step.recalling.request_seq = data, event.seq


@on(MemoryCompleted, MemoryFailed)
def _answered(run: Run, event: Event, data: MemoryCompleted | MemoryFailed) -> None:
    step = run.recalls.pop(data.request_seq)
    recalling = step.recalling
    assert recalling
    recalling.request_seq = None
    if isinstance(data, MemoryFailed) and (recalling.recall.required or data.error.code == CANCELLED):
        recalling.failure = data.error
        return
    recalling.query = None
    new = [each for each in getattr(data, "passages", ()) if each not in recalling.passages]
    recalling.passages, run.recalled = (*recalling.passages, *new), True
    if step.mind and isinstance(data, MemoryFailed):
        step.mind.conversation.add(wording.not_recalled(data.error))
    elif step.mind and new:
        step.mind.conversation.add(wording.recalled(new))
