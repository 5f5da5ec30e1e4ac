"""How the processes of a deployment share one model's limits. Pure: its record in Postgres, and the time, are given."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from pydantic import Field

from roundel_contracts.base import Contract
from roundel_contracts.models import DEFAULT_CONCURRENCY, ModelConfig

WINDOW_SECONDS = 61
"""A call is charged to the whole second in which it began, so this is at least a minute."""

_LEAST_SPARE = 8
_MAX_SERVED = 256


class Backlog(NamedTuple):
    """A workspace's calls that wait in one process."""

    calls: int
    tokens: int
    """Of the first."""


class Charge(NamedTuple):
    second: int
    requests: int
    tokens: int


class SlotLease(Contract):
    """One process's part. If it is not renewed, it lapses."""

    slots: int
    waiting: dict[str, Backlog]
    expires: float


class Shares(Contract):
    """The record of one model."""

    holders: dict[str, SlotLease] = Field(default_factory=dict)
    charges: tuple[Charge, ...] = ()
    """Of the last minute, one for each second."""
    served: tuple[str, ...] = ()
    """Workspaces, and each with a holder, in the order in which they last had a turn."""


@dataclass(frozen=True)
class Demand:
    """What one process has and wants."""

    holder: str
    running: int
    waiting: Mapping[str, tuple[int, Iterator[int]]]
    """By workspace: how many calls, and the tokens of each in their order."""
    corrections: Sequence[Charge] = ()
    expects_more: bool = True


class Allocation(NamedTuple):
    shares: Shares
    calls: Mapping[str, int]
    """How many of each workspace's waiting calls may begin."""
    keeps_slots: bool
    """The process may give its slots to further calls by itself, as nobody else waits and there is no rate to count."""


def allocate(shares: Shares, demand: Demand, config: ModelConfig, now: float, lease_seconds: float) -> Allocation:
    """Deals out what is free, and gives one process its part. The others find theirs left for them."""
    me, others = demand.holder, {name: it for name, it in shares.holders.items() if it.expires > now}
    before = others.pop(me, None)
    charges = _summed((*shares.charges, *demand.corrections), now)
    room = _Room(
        (config.concurrency or inf) - demand.running - sum(it.slots for it in others.values()),
        (config.requests_per_minute or inf) - sum(it.requests for it in charges),
        (config.tokens_per_minute or inf) - sum(it.tokens for it in charges),
        inf if config.concurrency else DEFAULT_CONCURRENCY - demand.running,
    )
    taken, waiting = _deal(room, demand, others, shares.served)
    served, calls = dict.fromkeys(shares.served), dict[str, int]()
    for workspace, _ in taken:
        calls[workspace] = calls.get(workspace, 0) + 1
        _note_turn(served, workspace, me)
    if config.has_rates:
        charges = _summed((*charges, Charge(int(now), len(taken), sum(tokens for _, tokens in taken))), now)
    keeps_slots = not config.has_rates and not any(it.waiting for it in others.values())
    slots = demand.running + len(taken)
    if keeps_slots and demand.expects_more:
        slots += int(max(0, min(room.slots, max(slots, _LEAST_SPARE))))
    if slots or waiting:
        is_fresh = before and before.expires > now + lease_seconds * 2 / 3
        others[me] = SlotLease(
            slots=slots, waiting=waiting, expires=before.expires if before and is_fresh else now + lease_seconds
        )
    new = Shares(holders=dict(sorted(others.items())), charges=charges, served=tuple(served)[-_MAX_SERVED:])
    # A lower limit may leave it with more than there are. Then each call that ends must give its slot back.
    return Allocation(new, calls, keeps_slots and room.slots >= 0)


@dataclass
class _Room:
    slots: float
    requests: float
    tokens: float
    here: float
    """Slots of this process, if the model has no `concurrency` for all."""


def _deal(
    room: _Room, demand: Demand, others: Mapping[str, SlotLease], order: Sequence[str]
) -> tuple[list[tuple[str, int]], dict[str, Backlog]]:
    """The workspace and the tokens of each call that this process may begin, and those that still wait in it.

    The turn goes to the workspace that has waited longest for one, and likewise among the processes in which it waits.
    A call that does not fit holds up all behind it, or small ones could keep a large one out for ever.
    """
    me, served, taken = demand.holder, dict.fromkeys(order), list[tuple[str, int]]()
    ours = {workspace: Backlog(calls, next(tokens)) for workspace, (calls, tokens) in demand.waiting.items()}
    backlogs = {name: dict(it.waiting) for name, it in others.items()} | {me: ours}
    while ours and min(room.slots, room.requests, room.here) > 0:
        rank = {name: nth for nth, name in enumerate(served)}
        *_, workspace, holder = min(
            (rank.get(workspace, -1), workspace, rank.get(f"{workspace} {holder}", -1), workspace, holder)
            for holder, waiting in backlogs.items()
            for workspace in waiting
        )
        calls, tokens = backlogs[holder][workspace]
        if tokens > room.tokens:
            break
        room.slots, room.requests, room.tokens = room.slots - 1, room.requests - 1, room.tokens - tokens
        _note_turn(served, workspace, holder)
        del backlogs[holder][workspace]
        if holder == me:
            room.here -= 1
            taken.append((workspace, tokens))
        if calls > 1:
            following = next(demand.waiting[workspace][1]) if holder == me else tokens
            backlogs[holder][workspace] = Backlog(calls - 1, following)
    return taken, dict(sorted(ours.items())) if room.here > 0 else {}


def _note_turn(served: dict[str, None], workspace: str, holder: str) -> None:
    for name in (workspace, f"{workspace} {holder}"):
        served[name] = served.pop(name, None)


def _summed(charges: Sequence[Charge], now: float) -> tuple[Charge, ...]:
    sums: dict[int, tuple[int, int]] = {}
    for second, requests, tokens in (it for it in charges if it.second + WINDOW_SECONDS > now):
        before = sums.get(second, (0, 0))
        sums[second] = max(0, before[0] + requests), max(0, before[1] + tokens)
    return tuple(Charge(second, *amounts) for second, amounts in sorted(sums.items()) if any(amounts))
