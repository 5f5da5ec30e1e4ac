"""Starts the run that a protocol's request asks for, or finds the one that the same request has started.

Most clients send no idempotency key, so a retry is known by its content. Wherever the same request does get a new run,
the earlier ones are in that run's lineage, and the write gate asks before a write is repeated.
"""

from datetime import timedelta
from secrets import token_hex
from typing import Literal, NamedTuple, TypeAlias

from roundel_contracts.base import Contract, Json
from roundel_contracts.conversation import Turn
from roundel_contracts.earlier_calls import EarlierCall
from roundel_contracts.problems import Refused
from roundel_contracts.views import NewRun
from roundel_core.kernel.run import Run
from roundel_core.kernel.write_gate import may_be_repeated
from roundel_gateway import replaying
from roundel_gateway.protocols import conversations
from roundel_gateway.routes.runs import started
from roundel_gateway.visits import Visit
from roundel_service.clock import now
from roundel_service.runtime import Runtime
from roundel_store.database import Row
from roundel_store.statements import statements
from roundel_values.json_values import digest

SQL = statements(__file__)

_RETRY_WINDOW = timedelta(minutes=5)
_MAX_FOLLOWED = 20
_MAX_KEY_CHARS = 1000

Unheard: TypeAlias = Literal["nothing", "guarded writes", "writes", "anything"]
"""Of what a run did: for which of it a client may have missed the answer that it was just sent."""


class Opening(Contract):
    """What a run is to begin with."""

    new: NewRun
    history: tuple[Turn, ...] | None = None
    last_turn: Turn | None = None
    """The message that the input was read from, if the client will send it again as history."""


class Joined(NamedTuple):
    run: str
    earlier: bool = False
    """True if the run had ended before this request came."""


async def under_key(visit: Visit, opening: Opening, key: str) -> Joined:
    """For a request with a key of its own, which counts for its caller alone."""
    visit.require("member")
    if not 0 < len(key) <= _MAX_KEY_CHARS:
        raise Refused(400, "invalid_request", f"An idempotency key has 1 to {_MAX_KEY_CHARS} characters.")
    return Joined(await _start(visit, opening, _of_caller(visit, opening, key), any_body=False))


async def by_content(
    visit: Visit, opening: Opening, content: Json, *, attempt: str = "", call: str = "", unheard: Unheard = "nothing"
) -> Joined:
    """For a request with no key. `content` is equal for two requests that ask the same.

    Requests of one `attempt` are retries of each other, and one that is named after the request's last run asks
    for another. `call` names this request, if its client can cancel it.
    """
    visit.require("member")
    database, request = visit.runtime.database, bytes.fromhex(_of_caller(visit, opening, content))
    key = digest([request.hex(), attempt]) if attempt else token_hex(32)
    (latest,) = await database.rows(SQL["latest"], request, key, call)
    if latest["run"]:
        run = await _unless_erased(visit, latest["run"])
        is_meant = run and run.ended and run.id == attempt
        if run and (latest["key"] == key or (not is_meant and _still_answers(run, latest["answered"], unheard))):
            return Joined(run.id, run.ended)
        await database.rows(SQL["renew"], request, latest["key"], key, _followed(latest, run))
        (latest,) = await database.rows(SQL["latest"], request, key, call)
    id = await _start(visit, opening, latest["key"], any_body=True, follows=tuple(latest["follows"]))
    await database.rows(SQL["note_run"], request, latest["key"], id)
    return Joined(id)


async def note_answered(visit: Visit, run: Run, call: str = "") -> None:
    """If the run has ended, that is about to be sent, and so the same request is no retry from now on."""
    if run.ended and run.started_by == visit.caller.principal:
        await visit.runtime.database.rows(SQL["note_answered"], run.id, call)


async def note_abandoned(visit: Visit, call: str) -> None:
    """The call's client has stopped listening, so the same request is its retry."""
    await visit.runtime.database.rows(SQL["note_abandoned"], call)


async def forget(runtime: Runtime, workspace: str, run: str) -> None:
    """A request is still remembered for its earlier runs, whose writes it must not repeat."""
    for request, follows in await runtime.database.rows(SQL["requests_of_run"], run):
        firsts = [first for id in follows if id != run for first in await runtime.log.read_each([(id, 1)])]
        if left := [first.stream for first in firsts if first.payload]:
            await runtime.database.rows(SQL["fall_back"], request, run, left[-1], left[:-1])
    await runtime.database.rows(SQL["forget"], run)


async def drop_old(runtime: Runtime) -> None:
    await runtime.database.rows(SQL["drop_old"])


def _of_caller(visit: Visit, opening: Opening, value: Json) -> str:
    caller, new = visit.caller, opening.new
    return digest([caller.workspace, caller.principal, caller.via, new.metadata["protocol"], new.target, value])


async def _start(visit: Visit, opening: Opening, key: str, *, any_body: bool, follows: tuple[str, ...] = ()) -> str:
    database, new, sent = visit.runtime.database, opening.new, opening.history or ()
    scope = _of_caller(visit, opening, [new.thread, new.metadata.get("user")])
    more = {"any_body": any_body, "follows": follows, "continues": await conversations.last_run(database, scope, sent)}
    async with visit.runtime.attachments.store_for_request(visit.workspace, opening, "history") as taken:
        history = None if taken.history is None else tuple(taken.history)
        key = f"protocol\n{key}"  # No header holds a line break.
        id = (await started(visit, new, key, history=history, **more)).run
    if opening.last_turn:
        await conversations.note_run(database, scope, (*sent, opening.last_turn), id)
    return id


async def _unless_erased(visit: Visit, id: str) -> Run | None:
    try:
        return await replaying.replay(visit, id)
    except replaying.Erased:
        return None


def _still_answers(run: Run, answered: bool, unheard: Unheard) -> bool:
    """Whether the same request is a retry of this run's. One that only read goes stale, and may be made again."""
    if not run.ended_at or (not answered and (run.ledger.writes or run.reviews)):
        return True
    calls = [it for it in run.ledger.calls_of(run.id) if it.outcome != "failed"]
    may_be_lost = {
        "nothing": False,
        "guarded writes": any(_is_guarded(run, it) for it in calls),
        "writes": bool(calls),
        "anything": True,
    }
    return (not answered or may_be_lost[unheard]) and now() - run.ended_at < _RETRY_WINDOW


def _is_guarded(run: Run, call: EarlierCall) -> bool:
    """Whether a person would be asked if this write, or this rejected call, came again."""
    if call.outcome != "completed":
        return True
    step = run.steps[call.step]
    return not may_be_repeated(run, step, step.directives.own_tool or run.start.tools[call.tool], call.arguments[-1])


def _followed(latest: Row, run: Run | None) -> list[str]:
    """The first, which made the writes that the others may only have been asked about, and the last few."""
    runs = [*latest["follows"], *([run.id] if run and run.ledger.calls_of(run.id) else [])]
    return runs[:1] + runs[1:][1 - _MAX_FOLLOWED :]
