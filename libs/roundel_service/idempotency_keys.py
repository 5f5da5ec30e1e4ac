"""The idempotency key of a start or a fork, as the log holds it."""

from hashlib import sha256

from roundel_contracts.problems import Refused
from roundel_contracts.requests import StartRun
from roundel_contracts.requests.history import ForkRun
from roundel_service.thread_pool import run_in_thread
from roundel_store.appender import StreamKey
from roundel_store.log import Log
from roundel_values.json_values import digest, is_larger_than
from roundel_values.pieces import LARGE_BYTES


async def key_of(command: StartRun | ForkRun) -> StreamKey | None:
    if command.idempotency_key is None:
        return None
    workspace = command.caller.workspace
    is_large = isinstance(command, ForkRun) or is_larger_than([command.new.input, command.history], LARGE_BYTES)
    body = await run_in_thread(workspace, _digest, command, only_if=is_large)
    return StreamKey(sha256(f"{workspace} {command.idempotency_key}".encode()).digest(), body)


def _digest(command: StartRun | ForkRun) -> str:
    return digest(command.model_dump(include={"new", "history", "parent", "fork"}, exclude_defaults=True))


async def find_run(log: Log, key: StreamKey | None, command: StartRun | ForkRun) -> str | None:
    """Return the run that the key has started, if any. Raises `Refused` if a different request started it."""
    if key is None or not (holder := await log.key_holder(key.key)):
        return None
    run, body = holder
    if not body:  # Erasure empties the digest, so no body can be compared with the first.
        detail = f"This Idempotency-Key started {run}, which has ended and is erased. Nothing was started."
        raise Refused(409, "run_erased", detail)
    if body != key.digest and not (isinstance(command, StartRun) and command.any_body):
        detail = f"This Idempotency-Key started {run} with another body. Use a new key for a new run."
        raise Refused(409, "idempotency_key_reused", detail)
    return run
