"""What led to an event, and the limits that make every chain of triggers end.

A workflow is in a chain once, which ends loops. That alone would let N triggers on `*` start some N! runs for one
event, so each also has an allowance for all that follows from one origin.
"""

from hashlib import sha256
from typing import NamedTuple

from roundel_contracts.access import is_system_principal
from roundel_contracts.events.run import RunStarted
from roundel_contracts.events.triggers import Cause
from roundel_contracts.ids import RUN_ID
from roundel_contracts.problems import Refused
from roundel_contracts.records import Record
from roundel_store.appender import SeriesPosition
from roundel_store.log import Log

MAX_CHAIN = 5
MAX_FROM_ONE_ORIGIN = 100

_MAX_CACHED = 4096


class _RunStart(NamedTuple):
    person: str
    cause: Cause | None
    position: int
    earlier_requesters: tuple[str, ...] = ()
    """Who asked for the run as a retry, and who started or retried the runs that it was forked from."""


class CauseChains:
    """Finds the chain of triggers that led to an event, and enforces the limits on it."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._starts: dict[str, _RunStart] = {}

    async def of(self, record: Record) -> Cause:
        """Return an event's cause. Votes, verdicts and grants belong to the run that they name."""
        run = record.stream if RUN_ID.fullmatch(record.stream) else getattr(record.event().data, "run", None)
        person, cause, position = record.actor.partition(" via ")[0], None, record.position
        earlier: tuple[str, ...] = ()
        if run and not record.type.startswith("schedule."):
            person, cause, position, earlier = await self._start_of(run)
        cause = cause or Cause(origin=record.id, person=None if is_system_principal(person) else person)
        if earlier:
            cause = cause.model_copy(update={"barred": tuple(dict.fromkeys((*cause.barred, person, *earlier)))})
        return cause.model_copy(update={"restored": True}) if position <= self._log.epoch else cause

    async def place(self, stream: str, before: Cause) -> SeriesPosition | None:
        """Return a run's place in its trigger's allowance. The run's first append takes it, so the count is exact."""
        if not before.workflows:
            return None
        if len(before.workflows) >= MAX_CHAIN:
            chain = ", ".join(before.workflows)
            raise Refused(409, "chain_too_long", f"{MAX_CHAIN} workflows have triggered each other in a row: {chain}.")
        series = sha256(f"{stream} {before.origin}".encode()).digest()
        taken = max((each.nth for each in await self._log.series(series, 1)), default=0)
        if taken >= MAX_FROM_ONE_ORIGIN:
            detail = f"The event {before.origin} has led to {taken} runs of this workflow, which is the limit."
            raise Refused(409, "too_many_triggered", f"{detail} Narrow the trigger.")
        return SeriesPosition(series, taken + 1)

    async def _start_of(self, run: str) -> _RunStart:
        if known := self._starts.get(run):
            return known
        (first,) = await self._log.read_each([(run, 1)])
        if first.payload is None:
            return _RunStart(first.actor, None, first.position)
        start = first.event().data
        assert isinstance(start, RunStarted)
        if len(self._starts) >= _MAX_CACHED:
            del self._starts[next(iter(self._starts))]
        earlier = (*start.retriers, *await self._earlier_requesters(first.workspace, start.forked_from))
        self._starts[run] = _RunStart(first.actor, start.cause, first.position, earlier)
        return self._starts[run]

    async def _earlier_requesters(self, workspace: str, parent: str | None) -> tuple[str, ...]:
        """Return who started a fork's ancestors in this workspace. An imported run can name any parent, even a loop."""
        people: dict[str, tuple[str, ...]] = {}
        while parent and parent not in people:
            firsts = await self._log.read_each([(parent, 1)])
            if not firsts or firsts[0].workspace != workspace:
                break
            start = RunStarted.from_bytes(firsts[0].payload) if firsts[0].payload else None
            people[parent] = (firsts[0].actor, *(start.retriers if start else ()))
            parent = start.forked_from if start else None
        return tuple(dict.fromkeys(name for names in people.values() for name in names))
