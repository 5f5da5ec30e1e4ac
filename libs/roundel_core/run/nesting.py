"""All that a member may come to run, by the run's pinned definitions."""

from collections.abc import Iterable, Iterator

from roundel_contracts.definitions import Agent, Member, Team, Workflow
from roundel_contracts.seats import places
from roundel_core.run.state import Run


def within(run: Run, members: Iterable[Member]) -> Iterator[Member]:
    """These, and those inside them, however deep."""
    waiting, seen = list(members), set()
    while waiting:
        yield (member := waiting.pop())
        if member.definition not in seen:
            waiting += _inside(run, run.definition_of(member) or member)
            seen |= {member.definition} - {None}


def _inside(run: Run, holder: Agent | Team | Member) -> list[Member]:
    """Its members; and of a pipeline, also the workflows that a plan may call."""
    members = [place.member for place in places(holder)]
    if isinstance(holder, Agent) or holder.strategy != "pipeline":
        return members
    pinned = [name for name, each in run.start.definitions.items() if isinstance(each, Workflow)]
    return members + [Member(workflow=name) for name in pinned if holder.workflows is None or name in holder.workflows]
