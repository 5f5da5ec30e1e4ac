"""The pure arithmetic by which a deployment's processes share one model's limits on concurrency and rates."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from pydantic import Field

from roundel_contracts.base import Contract
from roundel_contracts.models import DEFAULT_CONCURRENCY, ModelConfig

WINDOW_SECONDS = 61
"""A call is charged to the whole second in which it began, so this is at least a minute."""

_MIN_SPARE_SLOTS = 8
_MAX_SERVED = 256


class Backlog(NamedTuple):
    """A workspace's calls that wait in one process."""

    calls: int
    tokens: int
    """The tokens of the first waiting call."""


class Charge(NamedTuple):
    """The requests and tokens that count against a model's rates in one second."""

    second: int
    requests: int
    tokens: int


class SlotLease(Contract):
    """One process's slots and waiting calls. The lease expires unless it is renewed."""

    slots: int
    waiting: dict[str, Backlog]
    expires: float


class Shares(Contract):
    """One model's row in Postgres: who holds its slots, who waits, and what the last minute has used."""

    holders: dict[str, SlotLease] = Field(default_factory=dict)
    charges: tuple[Charge, ...] = ()
    """The last minute's charges, one for each second."""
    served: tuple[str, ...] = ()
    """Workspaces, and pairs of a workspace and a process, in the order in which they were last served."""


@dataclass(frozen=True)
class Demand:
    """One process's running and waiting calls."""

    holder: str
    running: int
    waiting: Mapping[str, tuple[int, Iterator[int]]]
    """Each workspace's number of waiting calls, and the tokens of each call in order."""
    corrections: Sequence[Charge] = ()
    expects_more: bool = True


class Allocation(NamedTuple):
    """What `allocate` gives one process, with the model's updated row."""

    shares: Shares
    calls: Mapping[str, int]
    """How many of each workspace's waiting calls may begin."""
    keeps_slots: bool
    """True if the process may reuse its slots without Postgres: nobody else waits, and no rate is counted."""


def allocate(shares: Shares, demand: Demand, config: ModelConfig, now: float, lease_seconds: float) -> Allocation:
    """Divide the free capacity fairly, and take this process's part. The other processes' parts are left free."""
    me, others = demand.holder, {name: it for name, it in shares.holders.items() if it.expires > now}
    before = others.pop(me, None)
    charges = _sum_by_second((*shares.charges, *demand.corrections), now)
    capacity = _Capacity(
        (config.concurrency or inf) - demand.running - sum(it.slots for it in others.values()),
        (config.requests_per_minute or inf) - sum(it.requests for it in charges),
        (config.tokens_per_minute or inf) - sum(it.tokens for it in charges),
        inf if config.concurrency else DEFAULT_CONCURRENCY - demand.running,
    )
    taken, waiting = _choose_calls(capacity, demand, others, shares.served)
    served, calls = dict.fromkeys(shares.served), dict[str, int]()
    for workspace, _ in taken:
        calls[workspace] = calls.get(workspace, 0) + 1
        _note_turn(served, workspace, me)
    if config.has_rates:
        charges = _sum_by_second((*charges, Charge(int(now), len(taken), sum(tokens for _, tokens in taken))), now)
    keeps_slots = not config.has_rates and not any(it.waiting for it in others.values())
    slots = demand.running + len(taken)
    if keeps_slots and demand.expects_more:
        slots += int(max(0, min(capacity.slots, max(slots, _MIN_SPARE_SLOTS))))
    if slots or waiting:
        is_fresh = before and before.expires > now + lease_seconds * 2 / 3
        others[me] = SlotLease(
            slots=slots, waiting=waiting, expires=before.expires if before and is_fresh else now + lease_seconds
        )
    new = Shares(holders=dict(sorted(others.items())), charges=charges, served=tuple(served)[-_MAX_SERVED:])
    # A lower limit may leave it with more than there are. Then each call that ends must give its slot back.
    return Allocation(new, calls, keeps_slots and capacity.slots >= 0)


@dataclass
class _Capacity:
    slots: float
    requests: float
    tokens: float
    here: float
    """The free slots of this process, if the model has no deployment-wide `concurrency`."""


def _choose_calls(
    capacity: _Capacity, demand: Demand, others: Mapping[str, SlotLease], order: Sequence[str]
) -> tuple[list[tuple[str, int]], dict[str, Backlog]]:
    """The workspace and the tokens of each call that this process may begin, and those that still wait in it.

    The turn goes to the workspace that has waited longest for one, and likewise among the processes in which it waits.
    A call that does not fit holds up all behind it, or small ones could keep a large one out for ever.
    """
    me, served, taken = demand.holder, dict.fromkeys(order), list[tuple[str, int]]()
    ours = {workspace: Backlog(calls, next(tokens)) for workspace, (calls, tokens) in demand.waiting.items()}
    backlogs = {name: dict(it.waiting) for name, it in others.items()} | {me: ours}
    while ours and min(capacity.slots, capacity.requests, capacity.here) > 0:
        rank = {name: nth for nth, name in enumerate(served)}
        *_, workspace, holder = min(
            (rank.get(workspace, -1), workspace, rank.get(f"{workspace} {holder}", -1), workspace, holder)
            for holder, waiting in backlogs.items()
            for workspace in waiting
        )
        calls, tokens = backlogs[holder][workspace]
        if tokens > capacity.tokens:
            break
        capacity.slots, capacity.requests, capacity.tokens = (
            capacity.slots - 1,
            capacity.requests - 1,
            capacity.tokens - tokens,
        )
        _note_turn(served, workspace, holder)
        del backlogs[holder][workspace]
        if holder == me:
            capacity.here -= 1
            taken.append((workspace, tokens))
        if calls > 1:
            following = next(demand.waiting[workspace][1]) if holder == me else tokens
            backlogs[holder][workspace] = Backlog(calls - 1, following)
    return taken, dict(sorted(ours.items())) if capacity.here > 0 else {}


def _note_turn(served: dict[str, None], workspace: str, holder: str) -> None:
    for name in (workspace, f"{workspace} {holder}"):
        served[name] = served.pop(name, None)


def _sum_by_second(charges: Sequence[Charge], now: float) -> tuple[Charge, ...]:
    sums: dict[int, tuple[int, int]] = {}
    for second, requests, tokens in (it for it in charges if it.second + WINDOW_SECONDS > now):
        before = sums.get(second, (0, 0))
        sums[second] = max(0, before[0] + requests), max(0, before[1] + tokens)
    return tuple(Charge(second, *amounts) for second, amounts in sorted(sums.items()) if any(amounts))
