"""What a workspace's own stream says about work in it: how many runs at once, and in whose name no longer."""

import asyncio
from dataclasses import dataclass, field
from math import inf
from time import monotonic

from roundel_contracts.access import RANK, person, stream_of
from roundel_contracts.events import Payload
from roundel_contracts.events.workspace import KeyIssued, LimitsSet, MemberRemoved, MemberSet
from roundel_store.log import Log

_MAX_REMEMBERED = 4096


@dataclass
class Terms:
    epoch: int
    seq: int = 0
    read_at: float = -inf
    active_runs: int | None = None
    barred: set[str] = field(default_factory=set)
    """Those who were removed, or set below `member`."""
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    def first_barred(self, *principals: str | None) -> str | None:
        return next((each for each in principals if each and person(each) in self.barred), None)

    def take(self, data: Payload) -> None:
        match data:
            case LimitsSet():
                self.active_runs = data.limits.active_runs
            case MemberSet() | KeyIssued() if RANK[data.role] >= RANK["member"]:
                self.barred.discard(person(data.principal))
            case MemberSet() | MemberRemoved():
                self.barred.add(person(data.principal))


class WorkspaceTerms:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._known: dict[str, Terms] = {}

    async def of(self, workspace: str, fresh_seconds: float = 0) -> Terms:
        """By default as they are now, so that a change counts at once on every replica."""
        log, asked_at = self._log, monotonic()
        terms = self._known.get(workspace)
        if terms is None or terms.epoch != log.epoch:
            if len(self._known) >= _MAX_REMEMBERED:
                del self._known[next(iter(self._known))]
            terms = self._known[workspace] = Terms(log.epoch)
        async with terms.turn:
            if terms.read_at <= asked_at - fresh_seconds:
                began = monotonic()
                async for records in log.pages(stream_of(workspace), terms.seq):
                    for record in records:
                        terms.take(record.event().data)
                        terms.seq = record.seq
                terms.read_at = began
        return terms
