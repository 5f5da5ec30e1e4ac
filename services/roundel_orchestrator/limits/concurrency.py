"""Works out from the log which runs have a slot of their `concurrency_limit`. It is part of the index of runs.

A queue's order is that of the log, so the runs ahead of one can only grow fewer. A slot that the index has handed out
is therefore free however far the index trails, and no lock is needed, nor anything given back after a crash.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from roundel_contracts.concurrency import KEY_ROOTS, MAX_KEY_CHARS, MAX_LIMIT, RunQueue
from roundel_contracts.events.run import RunAdmitted, RunQueued, RunStarted
from roundel_contracts.ids import shard_of
from roundel_contracts.problems import Flaw
from roundel_contracts.records import Record
from roundel_core.error_messages import invalid
from roundel_core.expressions.references import BadReference, ParsedReference, fill, references_in
from roundel_store.database import Connection
from roundel_store.statements import statements
from roundel_values.json_values import as_text, digest, shorten

SQL = statements(__file__)


def queue_of(start: RunStarted) -> RunQueue | None:
    """Fill in a run's `concurrency_limit` key. An unclear key is refused, since a guess could bypass the limit."""
    if (limit := start.definitions[start.target].concurrency_limit) is None:
        return None
    facts, needs = {"input": start.input, "metadata": start.metadata}, f"The concurrency_limit of {start.target} needs"
    for _, text in references_in(limit.key):
        reference = ParsedReference.parse(text, KEY_ROOTS)
        try:
            value = fill(f"${{{text}}}", facts, KEY_ROOTS)
        except BadReference:
            value = None
        if not isinstance(value, str | int) or not 0 < len(str(value)) <= MAX_KEY_CHARS:
            found = "It is missing" if value is None else f"It is {shorten(as_text(value), 100) or 'empty'}"
            message = f"{needs} this as its key. {found}. Give a whole number, or 1 to {MAX_KEY_CHARS} characters."
            raise invalid("invalid_input", [Flaw.at((reference.root, *reference.parts), message)])
    key = limit.key and as_text(fill(limit.key, facts, KEY_ROOTS))
    return RunQueue(target=start.target, key=key, limit=limit.limit)


def queue_name(workspace: str, queue: RunQueue) -> bytes:
    return digest([workspace, queue.target, queue.key]).encode()


async def update_queues(connection: Connection, records: Sequence[Record], left: Iterable[bytes]) -> None:
    """Add newly queued runs and hand out free slots. `left` names the queues in which these records ended a run."""
    joined = []
    for record in (it for it in records if it.type == RunQueued.TYPE and it.payload):
        with suppress(ValueError):  # Its own orchestrator fails a run that cannot be read.
            queue = RunQueued.from_bytes(record.payload or b"")
            place = record.position, queue.limit, shard_of(record.stream)
            joined.append((record.stream, queue_name(record.workspace, queue), *place))
    if joined:
        await connection.execute(SQL["join_queues"], *zip(*joined, strict=True))
    if admitted := [record.stream for record in records if record.type == RunAdmitted.TYPE]:
        await connection.execute(SQL["mark_admitted"], admitted)
    if changed := {*left, *(row[1] for row in joined)}:
        await connection.execute(SQL["hand_out_slots"], list(changed), MAX_LIMIT)
