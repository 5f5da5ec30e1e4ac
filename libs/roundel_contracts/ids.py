"""The formats of ids, and the shard that a run's id encodes."""

import re
from hashlib import sha256
from typing import Literal

SHARDS = 64
"""The number of shards. It can never change, since a run's id holds its shard."""

RUN_ID = re.compile(r"run_[0-3][0-9a-f][0-9a-f]{20}")
SHORT_RUN_ID = re.compile(r"[0-9a-f]{8,22}")
"""The end of a run's id. The console shows eight digits."""
REVIEW_ID = re.compile(r"rev_[0-9a-f]{24}")
MESSAGE_ID = re.compile(r"msg_[0-9a-f]{24}")
SAVED_TEAM_ID = re.compile(r"team_[0-9a-f]{16}")


def run_id(entropy: bytes) -> str:
    """An id from 11 random bytes, the first of which picks the shard."""
    return f"run_{entropy[0] % SHARDS:02x}{entropy[1:11].hex()}"


def thread_key(workspace: str, thread: str) -> bytes:
    """A thread's hash, whose first byte picks the shard of all its runs."""
    return sha256(f"thread {workspace} {thread}".encode()).digest()


def retry_id(run: str) -> str:
    """The id of a run's one retry, which is on the run's shard. Only one stream can ever begin under it."""
    return run_id(bytes([shard_of(run)]) + sha256(f"retry {run}".encode()).digest())


def run_of_plan(plan: str, purpose: Literal["run", "composer"]) -> str:
    """The id of the run that carries a plan out, or of the one in which a model composed it."""
    return run_id(sha256(f"{purpose} {plan}".encode()).digest())


def shard_of(run: str) -> int:
    return int(run[4:6], 16)


def derived_id(prefix: str, run: str, step: str, count: int) -> str:
    """The deterministic id of a step's Nth effect, review or handoff."""
    return f"{prefix}_{sha256(f'{prefix} {run} {step} {count}'.encode()).hexdigest()[:24]}"
