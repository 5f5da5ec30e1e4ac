"""The ledger: the writes that a run has sent and the calls that people have refused, indexed for the write gate."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, TypeAlias

from roundel_contracts.base import Instant, Json
from roundel_contracts.conversation import Stage, ToolMessage, ToolSpec, compensation_of
from roundel_contracts.earlier_calls import EarlierCall
from roundel_contracts.events import run as e
from roundel_contracts.events.run import RunEnded, RunFailed, RunStarted
from roundel_contracts.reviews import Approval
from roundel_core.kernel.workflow_state import Edit
from roundel_core.packed import Packed, Unpacked
from roundel_core.tool_calls import call_identity, defaults_of
from roundel_values.json_values import digest
from roundel_values.masking import masked_summary


@dataclass(slots=True)
class CallState:
    """One tool call, from when it is wanted until it has its one outcome."""

    effect: str
    key: str
    """The idempotency key: its effect, or that of the first attempt of its step."""
    tool: str
    id: str
    """What the model calls it."""
    held_arguments: Json
    spec: ToolSpec | None
    """None if the step has no such tool."""
    status: Literal["ready", "requested", "asking", "admitted", "done"] = "ready"
    request_seq: int | None = None
    check_only: bool = False
    approval: Approval | None = None
    review: str | None = None
    """The review that it waits for, or whose verdict it has yet to act on."""
    modified: bool = False
    doubtful: bool = False
    """True if Postgres was restored under the run, so that the call may have been made already."""
    stages: tuple[Stage, ...] = ()
    """The stages that admitted a call which the run carries out itself."""
    child: str | None = None
    """The sub-agent that it started."""
    outcome: e.ToolCompleted | e.ToolFailed | None = None
    reply: ToolMessage | None = None
    precedent: EarlierCall | None = None
    """In a fork: this very call, as the parent made it."""
    inherited: bool = False
    """In a fork: True if it had its outcome in the parent."""
    earlier: EarlierCall | None = None
    """The call because of which the write gate has a person asked."""
    spellings: tuple[str, ...] = ()
    """The identities that it has had, once they were needed."""
    edited_from: tuple[str, ...] = ()
    """Those that it had before a person changed its arguments."""
    validated: bool = False
    """True if a worker has said what the identity of its arguments is."""
    rejected: dict[str, Json] | None = None
    """What its open request asks the worker to validate besides. See `ToolRequested`."""
    may_repeat: bool = False
    """True if a person has it run although it is a repeat."""
    retry_of: Instant | None = None
    """If the member's own `retries` make it again: when the gate last let it through."""
    despite_doubt: bool = False
    """True if a person has it run although a call of its tool has no known outcome."""
    despite_erasure: bool = False
    """True if a person approved the call although an erased run of the lineage had called its tool."""
    arguments = Unpacked[Json]()

    @property
    def writes(self) -> bool:
        return self.spec is not None and self.spec.effect != "read"

    @property
    def in_run(self) -> bool:
        return self.spec is not None and self.spec.in_run

    @property
    def adopted(self) -> str | None:
        """The effect whose outcome this call has, if that is no news in this run."""
        return (self.outcome and self.outcome.adopted) or (self.effect if self.inherited else None)

    @property
    def identities(self) -> tuple[str, ...]:
        """What makes another call the same: as this was asked for, and as it was validated. The last is today's."""
        if not self.spellings and self.spec:
            self.spellings = (call_identity(self.spec, self.arguments),)
        return self.spellings

    def also_known_as(self, identity: str) -> None:
        self.spellings = (*(each for each in self.identities if each != identity), identity)

    def is_same_as(self, earlier: EarlierCall) -> bool:
        return not set(self.identities).isdisjoint(earlier.identities)


_WRITES_TOLD = 100

Position: TypeAlias = tuple[tuple[str, ...], str]
"""A scope, and a branch in it. The same write on two branches of one scope is a repeat."""


@dataclass(slots=True, eq=False)
class Write:
    """A write that may have reached its tool."""

    held_call: EarlierCall | Packed[EarlierCall]
    positions: Sequence[Position]
    sent_seq: int = 0
    """Of the first request that may have run it; 0 if another run sent it."""
    ended_seq: int | None = None
    """Of the call's outcome."""
    claimed_by: str | None = None
    """In a fork: the step that took it over from the parent, where it may have had another path."""
    resends_claimed: bool = False
    """True if it ran under the key of a write that its step had claimed. That one stands for both."""
    call = Unpacked[EarlierCall]()

    @property
    def step(self) -> str:
        """The step of this run whose write it is."""
        return self.claimed_by or self.call.step


@dataclass(slots=True)
class Ledger:
    """Is folded from a run's events, like the rest of its state. No operation costs more as the run grows."""

    writes: dict[str, Write] = field(default_factory=dict)
    """By effect, in the order in which they were sent."""
    rejected: dict[str, dict[str, EarlierCall]] = field(default_factory=dict)
    """By tool and identity: the calls that a person said no to, and has not approved since."""
    unvalidated: dict[str, dict[str, EarlierCall]] = field(default_factory=dict)
    """By tool and identity: those that were rejected at a breakpoint, and that no worker has validated since."""
    validated: set[str] = field(default_factory=set)
    """The identities of such calls, of any run in the lineage, that a worker has validated."""
    spellings: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By the identity that validation gave: those under which they were rejected."""
    unknown: dict[str, dict[str, Write]] = field(default_factory=dict)
    """By tool and effect: the writes whose outcome is not known."""
    precedents: dict[str, list[EarlierCall]] = field(default_factory=dict)
    """In a fork, by identity: its parent's writes that no call of the fork has come to yet."""
    offered: set[str] = field(default_factory=set)
    """In a fork: the effects of all its precedents, those for which it was given another result too."""
    waiting: dict[str, dict[str, str]] = field(default_factory=dict)
    """By tool and effect: the step of each write that is ready and has not been requested."""
    compensating: dict[str, Write] = field(default_factory=dict)
    """By effect: the writes whose compensation has begun, however it ended."""
    undone: dict[str, str] = field(default_factory=dict)
    """By effect: the step of each that it has undone."""
    edits: list[Edit] = field(default_factory=list)
    """Those that people have made inside Python workflows."""
    _scopes: dict[tuple[str, ...], dict[str, dict[str, Write]]] = field(default_factory=dict)
    _inside: dict[str, dict[str, Write]] = field(default_factory=dict)

    def add(self, write: Write) -> None:
        self.remove(write.call.effect)
        for index in self._indexes(write):
            index[write.call.effect] = write
        self.update(write)

    def remove(self, effect: str) -> None:
        if write := self.writes.get(effect):
            self.unknown.get(write.call.tool, {}).pop(effect, None)
            for index in self._indexes(write):
                index.pop(effect, None)
            for scope, branch in self._places(write):
                if not self._scopes[scope].get(branch, True):
                    del self._scopes[scope][branch]

    def update(self, write: Write, **known: object) -> None:
        """Note what has become known of a write's outcome."""
        call = write.call = write.call.model_copy(update=known) if known else write.call
        if call.outcome == "unknown":
            self.unknown.setdefault(call.tool, {})[call.effect] = write
        elif call.tool in self.unknown:
            self.unknown[call.tool].pop(call.effect, None)

    def note_spelling(self, tool: str, as_written: str, validated: str) -> None:
        self.unvalidated.get(tool, {}).pop(as_written, None)
        self.validated.add(as_written)
        self.spellings[validated] = (*self.spellings.get(validated, ()), as_written)

    def with_spellings(self, identities: Sequence[str]) -> Sequence[str]:
        return [*identities, *(other for each in identities for other in self.spellings.get(each, ()))]

    def note_taken_over(self, path: str, earlier: EarlierCall) -> None:
        """A step that goes on with an earlier write's outcome has written, as far as those who follow it know."""
        write = self.writes.get(earlier.effect) or Write(earlier, ())
        for index in self._around(path):
            index.setdefault(earlier.effect, write)

    def repeated_at(self, identities: Iterable[str], positions: Sequence[Position]) -> Iterator[EarlierCall]:
        """The writes that a call with one of these identities would repeat, if it were made there."""
        for identity in identities:
            for scope, own in positions:
                for branch, writes in reversed(self._scopes.get((identity, *scope), {}).items()):
                    yield from () if branch == own else (write.call for write in reversed(writes.values()))

    def has(self, call: EarlierCall) -> bool:
        """Whether this run has inherited or claimed another's write, which that run has not sent again since."""
        write = self.writes.get(call.effect)
        return write is not None and write.call.time in (None, call.time)

    def has_written(self, path: str) -> bool:
        """Whether a write was sent in this step, however deep."""
        return bool(self._inside.get(path))

    def made_in(self, path: str) -> Iterator[Write]:
        """The writes that steps inside this one have made or claimed, the last first.

        One whose outcome they only adopted from another run is that run's.
        """
        inside = reversed(self._inside.get(path, {}).values())
        own = (it for it in inside if it.call.effect in self.writes and not it.resends_claimed)
        return (it for it in own if it.step.startswith(f"{path}/"))

    def was_undone_in(self, path: str) -> bool:
        return any(f"{step}/".startswith(f"{path}/") for step in self.undone.values())

    def told(self, path: str) -> tuple[str, ...]:
        """The writes in a step, however deep, in short and with secrets masked."""
        writes = self._inside.get(path, {})
        latest = [write.call for write in islice(reversed(writes.values()), _WRITES_TOLD)]
        lines = [f"{it.tool} {masked_summary(it.arguments[-1], 200)}: {it.outcome}" for it in reversed(latest)]
        return (*([f"{len(writes) - len(lines)} earlier writes"] if len(writes) > len(lines) else []), *lines)

    def calls_of(self, run: str) -> list[EarlierCall]:
        """The writes and the rejections that a run did not inherit: what its `Relatives` need to know of it."""
        refused = {call.effect: call for calls in self.rejected.values() for call in calls.values()}
        return [it for it in (*(write.call for write in self.writes.values()), *refused.values()) if it.run == run]

    def shared_by(self, run: str) -> list[str]:
        """The effects of other runs' writes that a run has inherited, has gone on from, or is yet to come to."""
        made = (write.call for path, inside in self._inside.items() if "/" not in path for write in inside.values())
        return [*self.offered, *(it.effect for it in made if it.run != run)]

    def _indexes(self, write: Write) -> list[dict[str, Write]]:
        placed = (self._scopes.setdefault(scope, {}).setdefault(branch, {}) for scope, branch in self._places(write))
        return [self.writes, *self._around(write.step), *placed]

    def _around(self, path: str) -> Iterator[dict[str, Write]]:
        parts = path.split("/")
        return (self._inside.setdefault("/".join(parts[: nth + 1]), {}) for nth in range(len(parts)))

    @staticmethod
    def _places(write: Write) -> Iterator[Position]:
        return (((it, *scope), branch) for it in write.call.identities for scope, branch in write.positions)


class Relatives:
    """What the other runs of a lineage have done: forks of the same original, and a thread's failed runs."""

    def __init__(
        self,
        calls: Iterable[EarlierCall] = (),
        requesters: Iterable[str] = (),
        endings: dict[str, str] | None = None,
        shared: Iterable[str] = (),
    ) -> None:
        self.requesters = tuple(dict.fromkeys(requesters))
        self.endings = endings or {}
        """By `result_hash`: the runs of the same original that have ended."""
        self.by_identity: dict[str, list[EarlierCall]] = {}
        self.unknown: dict[str, list[EarlierCall]] = {}
        """By tool."""
        self.unvalidated: dict[str, list[EarlierCall]] = {}
        """By tool."""
        self.erased: dict[str, list[EarlierCall]] = {}
        """The calls of erased runs, by tool."""
        self.undone: set[str] = set()
        """The effects of the writes that they have compensated, or may have."""
        self.shared = set(shared)
        """The effects of the writes that one of them rests on, and did not make."""
        for call in calls:
            if call.tool.endswith(compensation_of("")) and call.outcome in ("completed", "unknown", "pending"):
                self.undone.add(str(call.arguments[-1].get("call")))
            if call.unvalidated:
                self.unvalidated.setdefault(call.tool, []).append(call)
            for identity in call.identities:
                self.by_identity.setdefault(identity, []).append(call)
            if call.erased or call.outcome == "unknown":
                (self.erased if call.erased else self.unknown).setdefault(call.tool, []).append(call)


NO_RELATIVES = Relatives()


def erased(call: EarlierCall) -> EarlierCall:
    """Return what an erasure keeps of a call. Even a hash of its arguments would let somebody guess them."""
    is_compensation = call.tool.endswith(compensation_of(""))
    arguments = {"call": call.arguments[-1].get("call")} if is_compensation else "(erased)"
    kept = call.model_dump(include={"run", "effect", "key", "step", "tool", "time", "sent", "outcome"})
    return EarlierCall(**kept, arguments=(arguments,), excerpt="(erased)", erased=True)


def with_current_defaults(call: EarlierCall, then: ToolSpec | None, now: ToolSpec | None) -> EarlierCall:
    """An identity leaves defaults out. So where one has changed between two runs, the same call has another."""
    if not (then and now and isinstance(call.arguments[-1], dict)) or then.parameters == now.parameters:
        return call
    identity = call_identity(now, defaults_of(then) | call.arguments[-1])
    return call.model_copy(update={"identities": tuple(dict.fromkeys((*call.identities, identity)))})


def result_hash(start: RunStarted, end: RunEnded) -> str:
    """Equal for two runs that came to the same end from the same input."""
    error = (end.error.code, end.error.step) if isinstance(end, RunFailed) else None
    return digest([start.input, end.TYPE, getattr(end, "output", None), error])
