"""Tells a run's write gate what the other runs of its lineage have done: its forks, its thread's failed runs and, if
it was triggered, the runs of its workflow that the other forks of its source have triggered.

A fork is on its parent's shard, as a thread's runs are on one, and a trigger's. So a lineage has one host, whose lock
lets one of its runs at a time look at the others, decide and commit.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple
from weakref import WeakValueDictionary

from roundel_contracts.conversation import ToolSpec
from roundel_contracts.earlier_calls import EarlierCall
from roundel_contracts.events.run import RunStarted
from roundel_contracts.ids import shard_of
from roundel_contracts.problems import Refused
from roundel_core.kernel.ledger import NO_RELATIVES, Relatives, result_hash, with_current_defaults
from roundel_core.kernel.run import RunState
from roundel_core.timeline.views import RunReader
from roundel_orchestrator.runs.index import SQL, triggering_run
from roundel_service.thread_histories import ThreadHistories, erasure_of, fold_slice
from roundel_store import eraser
from roundel_store.leases import Lease
from roundel_store.log import Log
from roundel_store.projections import Projection
from roundel_store.statement_groups import GroupedStatement

MAX_FORKS = 10_000
"""The most forks of one original run, including forks of forks."""

_MAX_LINKS = 32
"""A bound above any real chain of triggers and plugins. An imported run can name any parent, even its own child."""
_MAX_SUMMARIES = 2 * MAX_FORKS
_MAX_REPLAYS = 100


@dataclass(eq=False)
class _Group:
    """The state that the runs of one thread, original or trigger source share while any of them is in memory."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    forks: int = 0
    """How many runs with relatives have been begun here since the group was made."""


class _Link(NamedTuple):
    """One link in the chain of triggers that led to a run."""

    source: str
    """The run whose event started `workflow`."""
    original: str
    """The original run of which `source` is a fork, or `source` itself."""
    workflow: str


@dataclass(frozen=True, slots=True)
class _Summary:
    """What one run of a lineage had done up to the event `seq`."""

    seq: int = 0
    ended: bool = False
    calls: Sequence[EarlierCall] = ()
    requesters: Sequence[str] = ()
    tools: Mapping[str, ToolSpec] = field(default_factory=dict)
    """The specs of the tools that the run called, as it pinned them."""
    ending: str | None = None
    shared: Sequence[str] = ()


@dataclass(slots=True)
class Lineage:
    """The lineage of one run that is in memory."""

    run: str
    workspace: str
    original: str
    group: _Group
    failed_runs: tuple[str, ...] | None
    """The failed runs of the original's thread, if this is a fork. Any other run has them in its own history."""
    listed_for: tuple[int, tuple[str, ...]] | None
    """The group's forks and the thread's failed runs for which `others` was worked out."""
    is_thread_fork: bool = False
    """True for a fork of a thread's run. The later runs that took up that run's failure are its relatives too."""
    chain: Sequence[_Link] = ()
    """The chain of triggers that led to the original run, earliest first."""
    follows: Sequence[str] = ()
    """The earlier runs that answered the same request as the original."""
    others: Mapping[str, str] = field(default_factory=dict)
    """The ids of the lineage's other runs, each with its original's id."""
    summaries: Sequence[_Summary] = ()
    relatives: Relatives = NO_RELATIVES

    def is_alone(self, failed_runs: tuple[str, ...]) -> bool:
        """Whether the run is known to have no relatives, as most runs have none."""
        return not self.others and self.listed_for == (self.group.forks, failed_runs)


class Lineages:
    """Finds each run's relatives, and caches summaries of what they have done."""

    def __init__(self, log: Log, runs: Projection, histories: ThreadHistories) -> None:
        self._log = log
        self._runs = runs
        self._histories = histories
        self._groups: WeakValueDictionary[tuple[str, ...], _Group] = WeakValueDictionary()
        self._summaries: OrderedDict[str, _Summary] = OrderedDict()
        self._replays: OrderedDict[str, RunReader] = OrderedDict()
        self._valid_for = 0, 0
        """The epoch and the count of erasures for which `_summaries` and `_replays` are valid."""
        self._may_have_forks = GroupedStatement(partial(log.database.rows, SQL["may_have_forks"]))
        self._forks_begun = 0
        self._indexed: dict[int, tuple[Lease, int]] = {}
        """The lease and the count of forks that the index of runs is known to include, by shard."""

    async def join(self, workspace: str, run: str, start: RunStarted, lease: Lease, *, is_new: bool) -> Lineage:
        """Return the lineage of a run that is being started or loaded."""
        original, failed_runs = run, None
        if start.forked_from:
            await self._catch_up(run, lease)
            ((original, *_),) = await self._log.database.rows(SQL["original_of"], start.forked_from, workspace)
            for first in await self._log.read_each([(original, 1)]):
                if first.payload and first.workspace == workspace:
                    start = RunStarted.from_bytes(first.payload)
            failed_runs = (await self._histories.at_untrusted_start(workspace, start)).failed_runs
        chain = await self._chain(workspace, source, start.target) if (source := triggering_run(start)) else ()
        key = (workspace, start.thread) if start.thread else (chain[0].original, start.target) if chain else (original,)
        group = self._groups.get(key) or self._groups.setdefault(key, _Group())
        listed_for = (group.forks, ()) if is_new and original == run and not (chain or start.follows) else None
        is_thread_fork = original != run and bool(start.thread)
        return Lineage(run, workspace, original, group, failed_runs, listed_for, is_thread_fork, chain, start.follows)

    async def _chain(self, workspace: str, source: str | None, workflow: str) -> list[_Link]:
        await self._runs.catch_up()  # For the sources, and the trigger's earlier runs: it starts one at a time.
        chain: list[_Link] = []
        while source and len(chain) < _MAX_LINKS:
            ((original, target, before),) = await self._log.database.rows(SQL["original_of"], source, workspace)
            chain.insert(0, _Link(source, original, workflow))
            source, workflow = before, target
        return chain

    async def _triggered_by_other_forks(self, lineage: Lineage) -> list[str]:
        """Find the runs that other forks of the source triggered.

        Two events of one run are two causes, but two forks' events may report the same thing.
        """
        rows, found = self._log.database.rows, list[str]()
        for link in lineage.chain:
            forks = await rows(SQL["with_their_forks"], [link.original, *found], lineage.workspace)
            sources = [id for id, _ in forks if id != link.source]
            triggered = await rows(SQL["triggered_by"], sources, lineage.workspace, link.workflow) if sources else ()
            found = [id for (id,) in triggered]
        return found

    async def relatives(
        self, lineage: Lineage, run: RunState, tools: Mapping[str, ToolSpec], lease: Lease
    ) -> Relatives:
        """Return what the lineage's other runs have done so far. The caller holds the lineage's lock."""
        failed_runs = run.history.failed_runs if lineage.failed_runs is None else lineage.failed_runs
        # A fork that an earlier release made may be on another shard, where more can be made of it unseen.
        spread = any(shard_of(other) != shard_of(lineage.run) for other in lineage.others)
        may_grow = spread or lineage.is_thread_fork
        if lineage.listed_for != (lineage.group.forks, failed_runs) or may_grow:
            await self._catch_up(lineage.run, lease, force=may_grow)
            rows, originals = self._log.database.rows, [lineage.original, *failed_runs, *lineage.follows]
            originals += await self._triggered_by_other_forks(lineage)
            if lineage.is_thread_fork:
                originals += [row[0] for row in await rows(SQL["runs_after_a_failed_one"], lineage.original)]
            if run.progress.seq and run.start.retry_of and run.start.thread:
                thread = lineage.workspace, run.start.thread
                originals += [row[0] for row in await rows(SQL["failed_runs_before"], *thread, run.id)]
            is_alone = originals == [lineage.run] and not await self._may_have_forks.run((lineage.run,))
            found = () if is_alone else await rows(SQL["with_their_forks"], originals, lineage.workspace)
            lineage.others = {id: original for id, original in found if id != lineage.run}
            lineage.listed_for = lineage.group.forks, failed_runs
        if lineage.others and (summaries := await self._summaries_of(lineage.others)) != lineage.summaries:
            lineage.summaries, lineage.relatives = summaries, _relatives(lineage, summaries, tools)
        return lineage.relatives

    @contextmanager
    def adding_run(self, lineage: Lineage) -> Iterator[None]:
        """Wrap the first commit of a run that its relatives must learn of. Even one that raises may have succeeded."""
        if list(lineage.others.values()).count(lineage.original) > MAX_FORKS:
            raise Refused(409, "too_many_forks", f"{lineage.original} has {MAX_FORKS} forks. Start a new run.")
        if lineage.chain and len(lineage.others) > MAX_FORKS:
            detail = f"{lineage.chain[0].original} and its forks have triggered {MAX_FORKS} runs of this workflow."
            raise Refused(409, "too_many_forks", f"{detail} Start it by hand if need be.")
        try:
            yield
        finally:
            lineage.group.forks += 1
            self._forks_begun += 1

    async def _catch_up(self, run: str, lease: Lease, *, force: bool = False) -> None:
        """Bring the index of runs up to date, but only if it may lack a fork."""
        wanted = lease, self._forks_begun
        if force or self._indexed.get(shard_of(run)) != wanted:
            await self._runs.catch_up()
            self._indexed[shard_of(run)] = wanted

    async def _summaries_of(self, runs: Iterable[str]) -> list[_Summary]:
        valid_for = self._log.epoch, (await self._log.cursor(eraser.COUNTER))[0]
        if valid_for != self._valid_for:
            self._valid_for, self._summaries, self._replays = valid_for, OrderedDict(), OrderedDict()
        summaries = self._summaries
        found = {id: summaries.get(id, _Summary()) for id in runs}
        unended = [id for id, summary in found.items() if not summary.ended]
        for id, seq in await self._log.database.rows(SQL["last_seqs"], unended) if unended else ():
            if seq != found[id].seq:
                found[id] = summaries[id] = await self._read(id, seq)
        while len(summaries) > _MAX_SUMMARIES:
            summaries.popitem(last=False)
        return list(found.values())

    async def _read(self, id: str, until: int) -> _Summary:
        replays = self._replays
        replay = replays.pop(id, None) or RunReader(id)
        async for records in self._log.pages(id, replay.run.progress.seq, until):
            if any(record.payload is None for record in records):
                kept = await erasure_of(self._log, id)
                return _Summary(until, True, kept.calls, kept.requesters, shared=kept.shared)
            await fold_slice(replay, records)
        if not (run := replay.run).ended:
            replays[id] = replay
            if len(replays) > _MAX_REPLAYS:
                replays.popitem(last=False)
        calls = run.ledger.calls_of(id)
        tools = {call.tool: run.start.tools[call.tool] for call in calls if call.tool in run.start.tools}
        ending = result_hash(run.start, run.end) if run.end else None
        return _Summary(until, run.ended, calls, tuple(run.requesters), tools, ending, run.ledger.shared_by(id))


def _relatives(lineage: Lineage, summaries: Sequence[_Summary], tools: Mapping[str, ToolSpec]) -> Relatives:
    calls, endings = [], {}
    for (id, original), run in zip(lineage.others.items(), summaries, strict=True):
        calls += [with_current_defaults(call, run.tools.get(call.tool), tools.get(call.tool)) for call in run.calls]
        if run.ending and original == lineage.original:
            endings[run.ending] = id
    shared = (effect for run in summaries for effect in run.shared)
    return Relatives(calls, (name for run in summaries for name in run.requesters), endings, shared)
