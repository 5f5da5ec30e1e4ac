"""Claims in Postgres, which let only one worker execute a write. Each is committed first, and then holds the answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from secrets import token_hex
from time import monotonic

from pydantic import TypeAdapter

from roundel_contracts.base import Failure
from roundel_contracts.tool_calls import Answer, CallTool, Errored, OutcomeUnknown
from roundel_service.tasks import retry_while_unavailable
from roundel_store.database import Database
from roundel_store.encryption import decrypt, encrypt
from roundel_store.statement_groups import GroupedStatement
from roundel_store.statements import statements
from roundel_values.digits import decode

SQL = statements(__file__)

_ANSWER = TypeAdapter[Answer](Answer)
_ERASED = Errored(error=Failure(code="run_erased", message="The run is erased."))


@dataclass(slots=True)
class Claim:
    """One worker's attempt to be the only one that executes a write."""

    call: CallTool
    token: str = field(default_factory=lambda: token_hex(12))
    held: bool = False
    inherited: bool = False
    """True if an earlier holder went silent, and may have executed the call."""
    start_by: float = 0.0
    """The monotonic time by which execution must start. Nobody takes the claim over until well after it."""
    answer: Answer | None = None


class Claims:
    """Takes, renews and settles claims in Postgres."""

    def __init__(self, database: Database, seconds: float) -> None:
        self._database = database
        self._seconds = seconds
        self._taking = GroupedStatement(
            lambda *columns: database.rows(SQL["claim"], *columns, seconds, self.may_take_over())
        )
        self._settling = GroupedStatement(partial(database.rows, SQL["settle"]))
        self._claims: dict[str, Claim] = {}
        self._connected = (0.0, 0.0)
        """The start and end of the latest period in which this worker reached Postgres without a break."""

    @contextmanager
    def attempt(self, call: CallTool) -> Iterator[Claim]:
        """Yield a claim that is not yet taken. Once taken, it is renewed until the block ends."""
        claim = Claim(call)
        self._claims[claim.token] = claim
        try:
            yield claim
        finally:
            del self._claims[claim.token]

    async def take(self, claim: Claim, answer: Answer | None = None) -> None:
        """Try to take a claim. Afterwards it is `held`, or has its `answer`, or neither if a live worker holds it."""
        call = claim.call

        async def try_once() -> None:
            asked_at = monotonic()
            rows = await self._taking.run((call.run, call.request_seq), call.epoch, claim.token, *_columns(answer))
            row = rows[0] if rows else None
            claim.held = row is not None and not row["answered"]
            if row and claim.held:
                claim.inherited, claim.start_by = row["inherited"], asked_at + self._seconds / 2
            else:
                claim.answer = answer if row else await self._stored(call)

        await retry_while_unavailable(try_once)

    async def settle(self, call: CallTool, answer: Answer) -> Answer:
        """Store a write's answer, and return the one that stands, which may be another worker's."""

        async def try_once() -> Answer:
            won = await self._settling.run((call.run, call.request_seq), call.epoch, *_columns(answer))
            return answer if won else await self._stored(call) or answer

        return await retry_while_unavailable(try_once)

    async def forget(self, workspace: str, run: str) -> None:
        """Erase a run's answers. The rows stay, so that a late copy of a request still finds that it is answered."""
        await self._database.rows(SQL["forget_claims"], run, encrypt(_ERASED.to_bytes()))

    async def keep_alive(self) -> None:
        mine = [claim for claim in self._claims.values() if claim.held]
        columns = [c.call.run for c in mine], [c.call.request_seq for c in mine], [c.token for c in mine]
        since, last = self._connected
        await self._database.rows(SQL["keep_alive"], *columns, self._seconds)
        self._connected = since if monotonic() - last < self._seconds / 2 else monotonic(), monotonic()

    def may_take_over(self) -> bool:
        """Whether this worker has reached Postgres for a whole lease, in which holders could renew after an outage."""
        since, last = self._connected
        return last - since >= self._seconds and monotonic() - last < self._seconds / 2

    async def _stored(self, call: CallTool) -> Answer | None:
        stored = await self._database.value(SQL["answer"], call.run, call.request_seq)
        return _ANSWER.validate_python(decode(decrypt(stored))) if stored else None


def _columns(answer: Answer | None) -> tuple[bytes | None, bool]:
    return encrypt(answer.to_bytes()) if answer else None, isinstance(answer, OutcomeUnknown)
