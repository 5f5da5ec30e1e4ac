"""The state of a tool call, and the ledger of sent writes and rejected calls that the write gate reads."""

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
from roundel_core.kernel.workflow_state import WorkflowEdit
from roundel_core.packed import Packed, Unpacked
from roundel_core.tool_calls import call_identity, defaults_of
from roundel_values.json_values import digest
from roundel_values.masking import masked_summary


@dataclass(slots=True)
class CallState:
    """The state of one tool call, from its creation to its single outcome."""

    effect: str
    key: str
    """The idempotency key: the call's effect id, or that of its step's first attempt."""
    tool: str
    id: str
    """The id that the model gave the call."""
    held_arguments: Json
    spec: ToolSpec | None
    """The tool's spec, or None if the step has no such tool."""
    status: Literal["ready", "requested", "asking", "admitted", "done"] = "ready"
    request_seq: int | None = None
    check_only: bool = False
    approval: Approval | None = None
    review: str | None = None
    """The id of the review that the call waits for, or whose verdict it has yet to act on."""
    modified: bool = False
    doubtful: bool = False
    """True if Postgres was restored under the run, so that the call may have been made already."""
    stages: tuple[Stage, ...] = ()
    """The pipeline stages that admitted a call which the run carries out itself, such as `task`."""
    child: str | None = None
    """The path of the sub-agent that the call started."""
    outcome: e.ToolCompleted | e.ToolFailed | None = None
    reply: ToolMessage | None = None
    precedent: EarlierCall | None = None
    """The same call as a fork's parent made it."""
    inherited: bool = False
    """True in a fork if the call already had its outcome in the parent."""
    earlier: EarlierCall | None = None
    """The earlier call because of which the write gate asks a person."""
    spellings: tuple[str, ...] = ()
    """The cache of `identities`."""
    edited_from: tuple[str, ...] = ()
    """The call's identities before a reviewer changed its arguments."""
    validated: bool = False
    """True once a worker has reported the identity of the validated arguments."""
    rejected: dict[str, Json] | None = None
    """The rejected calls that the open request also asks the worker to validate. See `ToolRequested`."""
    may_repeat: bool = False
    """True if a person approved the call as a repeat."""
    retry_of: Instant | None = None
    """When the gate last let the call through, if the member's own `retries` are making it again."""
    despite_doubt: bool = False
    """True if a person approved the call although another call of its tool has an unknown outcome."""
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
        """The id of the effect whose outcome this call reuses, if it did not run in this run."""
        return (self.outcome and self.outcome.adopted) or (self.effect if self.inherited else None)

    @property
    def identities(self) -> tuple[str, ...]:
        """The hashes that make another call the same as this one, before and after validation. The last is current."""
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
    """The `seq` of the first request that may have run the write, or 0 if another run sent it."""
    ended_seq: int | None = None
    """The `seq` of the call's outcome."""
    claimed_by: str | None = None
    """The fork's step that took the write over from the parent, where its path may have differed."""
    resends_claimed: bool = False
    """True if the write was resent under the key of one that its step had claimed, which stands for both."""
    call = Unpacked[EarlierCall]()

    @property
    def step(self) -> str:
        """The path of this run's step that owns the write."""
        return self.claimed_by or self.call.step


@dataclass(slots=True)
class Ledger:
    """A run's writes and rejections, folded from its events. No operation costs more as the run grows."""

    writes: dict[str, Write] = field(default_factory=dict)
    """The writes by effect id, in the order in which they were sent."""
    rejected: dict[str, dict[str, EarlierCall]] = field(default_factory=dict)
    """The calls that a person rejected and has not approved since, by tool and identity."""
    unvalidated: dict[str, dict[str, EarlierCall]] = field(default_factory=dict)
    """The calls rejected at a breakpoint that no worker has validated yet, by tool and identity."""
    validated: set[str] = field(default_factory=set)
    """The identities of such rejected calls, from any run of the lineage, that a worker has now validated."""
    spellings: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The identities under which calls were rejected, by the identity that validation gave them."""
    unknown: dict[str, dict[str, Write]] = field(default_factory=dict)
    """The writes with an unknown outcome, by tool and effect id."""
    precedents: dict[str, list[EarlierCall]] = field(default_factory=dict)
    """The parent's writes that no call of this fork has reached yet, by identity."""
    offered: set[str] = field(default_factory=set)
    """The effect ids of all of a fork's precedents, including those whose result it was given."""
    waiting: dict[str, dict[str, str]] = field(default_factory=dict)
    """The step of each write that is ready but not yet requested, by tool and effect id."""
    compensating: dict[str, Write] = field(default_factory=dict)
    """The writes whose compensation has begun, whatever its outcome, by effect id."""
    undone: dict[str, str] = field(default_factory=dict)
    """The step of each compensated write, by effect id."""
    edits: list[WorkflowEdit] = field(default_factory=list)
    """The edits that reviewers have made inside Python workflows."""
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
        """Count a reused outcome as a write of the step at `path`, since later steps rely on it."""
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

    def describe_writes(self, path: str) -> tuple[str, ...]:
        """Describe the writes at any depth in a step, briefly and with secrets masked."""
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
        """The ids of the ended runs of the same original, by `result_hash`."""
        self.by_identity: dict[str, list[EarlierCall]] = {}
        self.unknown: dict[str, list[EarlierCall]] = {}
        """The writes with an unknown outcome, by tool."""
        self.unvalidated: dict[str, list[EarlierCall]] = {}
        """The calls rejected before validation, by tool."""
        self.erased: dict[str, list[EarlierCall]] = {}
        """The calls of erased runs, by tool."""
        self.undone: set[str] = set()
        """The effect ids of the writes that those runs have compensated, or may have."""
        self.shared = set(shared)
        """The effect ids of the writes that one of those runs relies on, but did not make."""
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
    """Add a call's identity under today's tool. Identities omit defaults, so a changed default changes them."""
    if not (then and now and isinstance(call.arguments[-1], dict)) or then.parameters == now.parameters:
        return call
    identity = call_identity(now, defaults_of(then) | call.arguments[-1])
    return call.model_copy(update={"identities": tuple(dict.fromkeys((*call.identities, identity)))})


def result_hash(start: RunStarted, end: RunEnded) -> str:
    """Return a hash that is equal for two runs with the same input and the same result."""
    error = (end.error.code, end.error.step) if isinstance(end, RunFailed) else None
    return digest([start.input, end.TYPE, getattr(end, "output", None), error])
