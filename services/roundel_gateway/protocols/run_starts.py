"""Starts the run for a protocol request, or finds the run that the same request already started.

Most clients send no idempotency key, so a retry is recognised by its content. When the same request does get a new run,
the earlier runs are in its lineage, and the write gate asks before a write is repeated.
"""

from collections.abc import Sequence
from datetime import timedelta
from secrets import token_hex
from typing import Literal, NamedTuple, TypeAlias

from roundel_contracts.base import Contract, Json
from roundel_contracts.conversation import Turn
from roundel_contracts.earlier_calls import EarlierCall
from roundel_contracts.problems import Refused
from roundel_contracts.views import NewRun
from roundel_core.kernel.run import RunState
from roundel_core.kernel.write_gate import may_be_repeated
from roundel_gateway import run_reader
from roundel_gateway.context import RequestContext
from roundel_gateway.routes.runs import submit_run
from roundel_service.clock import now
from roundel_service.runtime import Runtime
from roundel_store.database import Database, Row
from roundel_store.statements import statements
from roundel_values.json_values import digest

SQL = statements(__file__)

_RETRY_WINDOW = timedelta(minutes=5)
_MAX_FOLLOWED = 20
_MAX_KEY_CHARS = 1000

MaybeLost: TypeAlias = Literal["nothing", "guarded writes", "writes", "anything"]
"""The kinds of run for which a client may have missed a response that was just sent, by what the run did."""


_FINGERPRINT_TURNS = 3
"""How many final turns identify a conversation. Clients change their instructions and drop their oldest messages."""


class RunRequest(Contract):
    """The run to start, with the client's conversation history."""

    new: NewRun
    history: tuple[Turn, ...] | None = None
    last_turn: Turn | None = None
    """The message that the input was read from, if the client will send it again as history."""


class StartResult(NamedTuple):
    run: str
    earlier: bool = False
    """True if the run had ended before this request came."""


async def start_by_key(ctx: RequestContext, run_request: RunRequest, key: str) -> StartResult:
    """Start or rejoin a run by the request's idempotency key, which is scoped to its caller."""
    ctx.require("member")
    if not 0 < len(key) <= _MAX_KEY_CHARS:
        raise Refused(400, "invalid_request", f"An idempotency key has 1 to {_MAX_KEY_CHARS} characters.")
    return StartResult(await _start(ctx, run_request, _caller_digest(ctx, run_request, key), any_body=False))


async def start_by_content(
    ctx: RequestContext,
    run_request: RunRequest,
    content: Json,
    *,
    attempt: str = "",
    call: str = "",
    maybe_lost: MaybeLost = "nothing",
) -> StartResult:
    """Start or rejoin a run by `content`, which is equal for two requests that ask the same.

    Requests with one `attempt` are retries of each other. An `attempt` equal to the last run's id asks for a new run.
    `call` identifies this request, if its client can cancel it.
    """
    ctx.require("member")
    database, request = ctx.runtime.database, bytes.fromhex(_caller_digest(ctx, run_request, content))
    key = digest([request.hex(), attempt]) if attempt else token_hex(32)
    (latest,) = await database.rows(SQL["latest"], request, key, call)
    if latest["run"]:
        run = await _unless_erased(ctx, latest["run"])
        is_meant = run and run.ended and run.id == attempt
        if run and (latest["key"] == key or (not is_meant and _is_retry_of(run, latest["answered"], maybe_lost))):
            return StartResult(run.id, run.ended)
        await database.rows(SQL["renew"], request, latest["key"], key, _lineage(latest, run))
        (latest,) = await database.rows(SQL["latest"], request, key, call)
    id = await _start(ctx, run_request, latest["key"], any_body=True, follows=tuple(latest["follows"]))
    await database.rows(SQL["note_run"], request, latest["key"], id)
    return StartResult(id)


async def mark_answered(ctx: RequestContext, run: RunState, call: str = "") -> None:
    """Record that an ended run's result is being sent, so the same request is no longer a retry."""
    if run.ended and run.started_by == ctx.caller.principal:
        await ctx.runtime.database.rows(SQL["note_answered"], run.id, call)


async def mark_abandoned(ctx: RequestContext, call: str) -> None:
    """Record that a call's client stopped listening, so the same request counts as its retry."""
    await ctx.runtime.database.rows(SQL["note_abandoned"], call)


async def erase_run(runtime: Runtime, workspace: str, run: str) -> None:
    """Forget an erased run. Its request falls back to its earlier runs, whose writes it must still not repeat."""
    for request, follows in await runtime.database.rows(SQL["requests_of_run"], run):
        firsts = [first for id in follows if id != run for first in await runtime.log.read_each([(id, 1)])]
        if left := [first.stream for first in firsts if first.payload]:
            await runtime.database.rows(SQL["fall_back"], request, run, left[-1], left[:-1])
    await runtime.database.rows(SQL["forget"], run)


async def delete_expired(runtime: Runtime) -> None:
    await runtime.database.rows(SQL["drop_old"])


def _caller_digest(ctx: RequestContext, run_request: RunRequest, value: Json) -> str:
    caller, new = ctx.caller, run_request.new
    return digest([caller.workspace, caller.principal, caller.via, new.metadata["protocol"], new.target, value])


async def _start(
    ctx: RequestContext, run_request: RunRequest, key: str, *, any_body: bool, follows: tuple[str, ...] = ()
) -> str:
    database, new, sent = ctx.runtime.database, run_request.new, run_request.history or ()
    scope = _caller_digest(ctx, run_request, [new.thread, new.metadata.get("user")])
    more = {"any_body": any_body, "follows": follows, "continues": await _previous_run(database, scope, sent)}
    async with ctx.runtime.attachments.store_for_request(ctx.workspace, run_request, "history") as taken:
        history = None if taken.history is None else tuple(taken.history)
        key = f"protocol\n{key}"  # No header holds a line break.
        id = (await submit_run(ctx, new, key, history=history, **more)).run
    if run_request.last_turn:
        await _remember_conversation(database, scope, (*sent, run_request.last_turn), id)
    return id


async def _unless_erased(ctx: RequestContext, id: str) -> RunState | None:
    try:
        return await run_reader.replay(ctx, id)
    except run_reader.RunErased:
        return None


def _is_retry_of(run: RunState, answered: bool, maybe_lost: MaybeLost) -> bool:
    """True if the same request should get this run again. A run that only read goes stale, and may be repeated."""
    if not run.ended_at or (not answered and (run.ledger.writes or run.reviews)):
        return True
    calls = [it for it in run.ledger.calls_of(run.id) if it.outcome != "failed"]
    may_be_lost = {
        "nothing": False,
        "guarded writes": any(_is_guarded(run, it) for it in calls),
        "writes": bool(calls),
        "anything": True,
    }
    return (not answered or may_be_lost[maybe_lost]) and now() - run.ended_at < _RETRY_WINDOW


def _is_guarded(run: RunState, call: EarlierCall) -> bool:
    """True if the write gate would ask a person before repeating this write or rejected call."""
    if call.outcome != "completed":
        return True
    step = run.steps[call.step]
    return not may_be_repeated(run, step, step.directives.own_tool or run.start.tools[call.tool], call.arguments[-1])


def _lineage(latest: Row, run: RunState | None) -> list[str]:
    """The earlier runs for the write gate: the first, which made the original writes, and the last few."""
    runs = [*latest["follows"], *([run.id] if run and run.ledger.calls_of(run.id) else [])]
    return runs[:1] + runs[1:][1 - _MAX_FOLLOWED :]


async def _previous_run(database: Database, scope: Json, history: Sequence[Turn]) -> str | None:
    """The run of a conversation's last request, so that its history need not be stored again.

    None for an opening that several runs share: erasing one conversation's run must take nothing from another's.
    """
    if (asked := max((nth for nth, turn in enumerate(history) if turn["role"] == "user"), default=None)) is None:
        return None
    for mark in _fingerprints(scope, history[: asked + 1]):
        runs = await database.rows(SQL["runs_of_conversation"], mark)
        if len(runs) == 1 or (runs and _count_answers(history[:asked])):
            return str(runs[0]["run"])
    return None


async def _remember_conversation(database: Database, scope: Json, turns: Sequence[Turn], run: str) -> None:
    """Record that `run` stores a conversation. `turns` end with the run's input."""
    await database.rows(SQL["note_conversation"], _fingerprints(scope, turns), run)


def _fingerprints(scope: Json, turns: Sequence[Turn]) -> list[bytes]:
    """Hashes of a conversation's end, with and without its last message, which some clients extend while it is last."""
    ends = [turns, *([turns[:-1]] if _count_answers(turns) > 1 else [])]
    return [bytes.fromhex(digest([scope, each[-_FINGERPRINT_TURNS:]])) for each in ends]


def _count_answers(turns: Sequence[Turn]) -> int:
    return sum(turn["role"] == "assistant" for turn in turns)
