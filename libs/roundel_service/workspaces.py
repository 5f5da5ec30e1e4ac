"""Reads from a workspace's stream its limit on active runs, and who may no longer have work done in their name."""

import asyncio
from dataclasses import dataclass, field
from math import inf
from time import monotonic

from roundel_contracts.access import RANK, normalize_principal, stream_of
from roundel_contracts.events import Event
from roundel_contracts.events.workspace import KeyIssued, KeyRevoked, LimitsSet, MemberRemoved, MemberSet
from roundel_store.log import Log

_CACHE_SIZE = 4096


@dataclass
class WorkspaceAccess:
    """One workspace's members, keys and run limit, folded from its stream up to `seq`."""

    epoch: int
    seq: int = 0
    read_at: float = -inf
    active_runs: int | None = None
    barred: set[str] = field(default_factory=set)
    """The people who were removed, or given a role below `member`."""
    keys: dict[str, KeyIssued] = field(default_factory=dict)
    """The keys that are not revoked, by id."""
    locked_out: set[str] = field(default_factory=set)
    """The people whose last key that could start runs was revoked."""
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def first_barred(self, *principals: str | None) -> str | None:
        return next((each for each in principals if each and normalize_principal(each) in self.barred), None)

    def apply(self, event: Event) -> None:
        self._apply_to_keys(event)
        match data := event.data:
            case LimitsSet():
                self.active_runs = data.limits.active_runs
            case MemberSet() | KeyIssued() if RANK[data.role] >= RANK["member"]:
                self.barred.discard(normalize_principal(data.principal))
            case MemberSet() | MemberRemoved():
                self.barred.add(normalize_principal(data.principal))

    def _apply_to_keys(self, event: Event) -> None:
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
        self._cache: dict[str, WorkspaceAccess] = {}

    async def of(self, workspace: str, fresh_seconds: float = 0) -> WorkspaceAccess:
        """Return a workspace's state, at most `fresh_seconds` old. With 0, a change counts at once on every replica."""
        log, asked_at = self._log, monotonic()
        access = self._cache.get(workspace)
        if access is None or access.epoch != log.epoch:
            if len(self._cache) >= _CACHE_SIZE:
                del self._cache[next(iter(self._cache))]
            access = self._cache[workspace] = WorkspaceAccess(log.epoch)
        async with access.lock:
            if access.read_at <= asked_at - fresh_seconds:
                began = monotonic()
                async for records in log.pages(stream_of(workspace), access.seq):
                    for record in records:
                        access.apply(record.event())
                        access.seq = record.seq
                access.read_at = began
        return access
