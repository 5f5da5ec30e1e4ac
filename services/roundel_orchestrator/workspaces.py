"""What a workspace's own stream says about starting runs: how many at once, and in whose name no longer."""

import asyncio
from dataclasses import dataclass, field
from math import inf
from time import monotonic

from roundel_contracts.access import RANK, person, stream_of
from roundel_contracts.events import Event
from roundel_contracts.events.workspace import KeyIssued, KeyRevoked, LimitsSet, MemberRemoved, MemberSet
from roundel_contracts.problems import Refused
from roundel_orchestrator.runs.live import LiveRuns
from roundel_service.runtime import Runtime

_LIMIT_FRESH_SECONDS = 1
_MAX_REMEMBERED = 4096


@dataclass
class _Terms:
    epoch: int
    seq: int = 0
    read_at: float = -inf
    active_runs: int | None = None
    barred: set[str] = field(default_factory=set)
    keys: dict[str, KeyIssued] = field(default_factory=dict)
    """Those that are not revoked, by id."""
    locked_out: set[str] = field(default_factory=set)
    """Whose last key to start runs with was revoked."""
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    def take(self, event: Event) -> None:
        self._take_keys(event)
        match data := event.data:
            case LimitsSet():
                self.active_runs = data.limits.active_runs
            case MemberSet() | KeyIssued() if RANK[data.role] >= RANK["member"]:
                self.barred.discard(person(data.principal))
            case MemberSet() | MemberRemoved():
                self.barred.add(person(data.principal))

    def _take_keys(self, event: Event) -> None:
        match data := event.data:
            case KeyIssued():
                self.keys[data.id] = data
                if RANK[data.role] >= RANK["member"]:
                    self.locked_out.discard(person(data.principal))
            case MemberRemoved():
                self.keys = {id: it for id, it in self.keys.items() if person(it.principal) != person(data.principal)}
            case KeyRevoked() if revoked := self.keys.pop(data.id, None):
                holder = person(revoked.principal)
                working = (it for it in self.keys.values() if it.expires_at is None or it.expires_at > event.time)
                if not any(person(it.principal) == holder and RANK[it.role] >= RANK["member"] for it in working):
                    self.locked_out.add(holder)


class Workspaces:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._known: dict[str, _Terms] = {}

    async def require_room(self, workspace: str, runs: LiveRuns, starting: list[str]) -> None:
        """`starting` has the workspace of each run that is not yet in `runs`. Join it before the next `await`."""
        own = (await self._terms(workspace, _LIMIT_FRESH_SECONDS)).active_runs
        limit = own or self._runtime.settings.workspace_active_runs
        if runs.active + len(starting) >= limit and runs.active_in(workspace) + starting.count(workspace) >= limit:
            name = "active_runs" if own else "ROUNDEL_WORKSPACE_ACTIVE_RUNS"
            detail = f"The workspace's limit of active runs is {limit} ({name}). Try again shortly."
            raise Refused(429, "workspace_limit", detail)

    async def require_makers(self, workspace: str, by: str, via: str | None) -> None:
        """For a schedule or a trigger, which starts runs in the name of whoever made it. `via` held the key, if set."""
        terms = await self._terms(workspace, 0)
        for maker in filter(None, (by, via)):
            if person(maker) in terms.barred or (maker == (via or by) and person(maker) in terms.locked_out):
                detail = f"{maker} made this, and may no longer start runs in the workspace."
                remedy = "To take it over, make the schedule again or store a changed version of the workflow."
                raise Refused(403, "maker_barred", f"{detail} {remedy}")

    async def _terms(self, workspace: str, fresh_seconds: float) -> _Terms:
        log, asked_at = self._runtime.log, monotonic()
        terms = self._known.get(workspace)
        if terms is None or terms.epoch != log.epoch:
            if len(self._known) >= _MAX_REMEMBERED:
                del self._known[next(iter(self._known))]
            terms = self._known[workspace] = _Terms(log.epoch)
        async with terms.turn:
            if terms.read_at <= asked_at - fresh_seconds:
                began = monotonic()
                async for records in log.pages(stream_of(workspace), terms.seq):
                    for record in records:
                        terms.take(record.event())
                        terms.seq = record.seq
                terms.read_at = began
        return terms
