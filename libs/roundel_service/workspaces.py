"""What a workspace's own stream says about work in it: how many runs at once, and in whose name no longer."""

import asyncio
from dataclasses import dataclass, field
from math import inf
from time import monotonic

from roundel_contracts.access import RANK, normalize_principal, stream_of
from roundel_contracts.events import Event
from roundel_contracts.events.workspace import KeyIssued, KeyRevoked, LimitsSet, MemberRemoved, MemberSet
from roundel_store.log import Log

_MAX_REMEMBERED = 4096


@dataclass
class WorkspaceAccess:
    epoch: int
    seq: int = 0
    read_at: float = -inf
    active_runs: int | None = None
    barred: set[str] = field(default_factory=set)
    """Those who were removed, or set below `member`."""
    keys: dict[str, KeyIssued] = field(default_factory=dict)
    """Those that are not revoked, by id."""
    locked_out: set[str] = field(default_factory=set)
    """Whose last key to start runs with was revoked."""
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    def first_barred(self, *principals: str | None) -> str | None:
        return next((each for each in principals if each and normalize_principal(each) in self.barred), None)

    def take(self, event: Event) -> None:
        self._take_keys(event)
        match data := event.data:
            case LimitsSet():
                self.active_runs = data.limits.active_runs
            case MemberSet() | KeyIssued() if RANK[data.role] >= RANK["member"]:
                self.barred.discard(normalize_principal(data.principal))
            case MemberSet() | MemberRemoved():
                self.barred.add(normalize_principal(data.principal))

    def _take_keys(self, event: Event) -> None:
        match data := event.data:
            case KeyIssued():
                self.keys[data.id] = data
                if RANK[data.role] >= RANK["member"]:
                    self.locked_out.discard(normalize_principal(data.principal))
            case MemberRemoved():
                self.keys = {
                    id: it
                    for id, it in self.keys.items()
                    if normalize_principal(it.principal) != normalize_principal(data.principal)
                }
            case KeyRevoked() if revoked := self.keys.pop(data.id, None):
                holder = normalize_principal(revoked.principal)
                working = (it for it in self.keys.values() if it.expires_at is None or it.expires_at > event.time)
                if not any(
                    normalize_principal(it.principal) == holder and RANK[it.role] >= RANK["member"] for it in working
                ):
                    self.locked_out.add(holder)


class WorkspaceAccessCache:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._known: dict[str, WorkspaceAccess] = {}

    async def of(self, workspace: str, fresh_seconds: float = 0) -> WorkspaceAccess:
        """By default as they are now, so that a change counts at once on every replica."""
        log, asked_at = self._log, monotonic()
        terms = self._known.get(workspace)
        if terms is None or terms.epoch != log.epoch:
            if len(self._known) >= _MAX_REMEMBERED:
                del self._known[next(iter(self._known))]
            terms = self._known[workspace] = WorkspaceAccess(log.epoch)
        async with terms.turn:
            if terms.read_at <= asked_at - fresh_seconds:
                began = monotonic()
                async for records in log.pages(stream_of(workspace), terms.seq):
                    for record in records:
                        terms.take(record.event())
                        terms.seq = record.seq
                terms.read_at = began
        return terms
