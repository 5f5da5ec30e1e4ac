"""Works out a retry: a fork from where its parent stopped.

A failed run is inherited whole, and its target gets another attempt, which keeps all that finished. A cancelled one is
inherited up to the cancel. Only undone writes and a member's bad input make a retry go further back.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

from roundel_contracts.conversation import ThreadHistory
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.history import NewFork
from roundel_contracts.problems import Refused
from roundel_core.agent.conversation import History
from roundel_core.kernel import inputs
from roundel_core.kernel.ledger import Write
from roundel_core.kernel.run import CANCELLED, RunState, Step
from roundel_core.run import evolve, inheritance
from roundel_core.steps.team import evolve as teams
from roundel_core.timeline import forks

_FROM_OUTSIDE = (CANCELLED, "internal_error")


def retry(
    parent: str, events: Sequence[Event], history: History, model: str | None, start: e.RunStarted, by: str
) -> inputs.Fork:
    """Build a retry's first input, for the original's starter. `start` has its definitions. Raises `Refused`."""
    if isinstance(events[-1].data, e.RunSucceeded):
        raise Refused(409, "run_succeeded", f"{parent} has succeeded, so there is nothing to retry.")
    if not isinstance(events[-1].data, e.RunEnded):
        raise Refused(409, "run_open", f"{parent} has not ended. Only a failed or cancelled run can be retried.")
    earlier = _further_back(reduce(evolve, events, RunState(parent)), events)
    new = NewFork(at=earlier or _last_to_inherit(events, start.target), model=model)
    fork = forks.fork(parent, events, history, new, start, by, exactly=earlier is None)
    kept = fork.forked.history
    if start.thread:  # One that had begun goes on with the conversation that it had, whatever was said since.
        had_begun = any(each.type == e.StepStarted.TYPE for each in fork.forked.inherited)
        kept = (kept or ThreadHistory(messages=(), system="", tools=())) if had_begun else None
    original = events[0].data
    assert isinstance(original, e.RunStarted)
    who = {"via": original.via, "retriers": tuple(filter(None, (by, start.via)))}
    return replace(
        fork,
        started_by=events[0].actor,
        start=fork.start.model_copy(update={"thread": start.thread, "retry_of": parent, **who}),
        forked=fork.forked.model_copy(update={"history": kept, "queued": bool(start.thread)}),
    )


def _last_to_inherit(events: Sequence[Event], root: str) -> int:
    """The `seq` before the commit that stopped the run from outside; or else that before the run's own end."""
    for event in events:
        if event.step == root and isinstance(event.data, e.StepInterrupted) and event.data.cause.code in _FROM_OUTSIDE:
            return max(next(each.seq for each in events if each.time == event.time) - 1, 1)
    return next(each.seq for each in reversed(events) if not isinstance(each.data, e.RunEnded | e.MessageRefused))


def _further_back(run: RunState, events: Sequence[Event]) -> int | None:
    """The first event that has to be decided again, if there is one."""
    if not run.steps:
        return None
    origin = run.steps.get(run.error.step or "") if run.error else None
    bad = origin.path if origin and inheritance.had_a_bad_input(origin) else None
    seqs = [each.seq for each in events if each.step == bad and isinstance(each.data, e.StepStarted)][:1]
    inheritance.reopen(run)
    for write in _undone(run, run.root):
        if write.call.run != run.id:
            detail = f"The write in {write.call.step}, which {write.call.run} made, has been compensated."
            raise Refused(409, "write_compensated", f"{detail} Start a new run.")
        seqs.append(write.sent_seq)
    return min(seqs, default=None)


def _undone(run: RunState, step: Step) -> Iterator[Write]:
    """The writes that were compensated as this step ended. A saga that its workflow got over is not among them."""
    if not (team := step.team):
        return
    teams.start_again(run, step, team, None)
    for key, turn in team.turns.items():
        child = turn.step
        if effect := child.directives.compensates:
            yield run.ledger.compensating[effect]
        elif turn.redo or (team.code and child.directives.undoes_saga is not None and key not in team.code.numbers):
            yield from _undone(run, child)
