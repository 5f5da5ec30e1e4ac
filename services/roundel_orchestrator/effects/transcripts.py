"""Caches each running agent's encoded conversation for its next model call."""

import asyncio
from typing import NamedTuple

from roundel_contracts.events import Event
from roundel_core.agent.conversation import Conversation
from roundel_core.kernel.run import RunState
from roundel_models.wire.transcript import Transcript
from roundel_orchestrator.runs.cache import CachedRun

MAX_BYTES = 64 * 1024 * 1024
"""The size of the whole cache. A conversation that does not fit is encoded again for each call."""
UNUSED_SECONDS = 30
"""How long an unused entry is kept, as when its run has moved. Encoding again is cheap beside a longer wait."""

_BYTES_PER_MESSAGE = 512
"""The approximate overhead of a message's dictionaries, beside its text."""


class _Entry(NamedTuple):
    transcript: Transcript
    size: int
    expiry: asyncio.TimerHandle


class Transcripts:
    """The cache of transcripts, one for each step. An entry is dropped when its step ends, or its run waits or ends."""

    def __init__(self) -> None:
        self._entries: dict[str, dict[str, _Entry]] = {}
        """The cached transcripts, by run and step."""
        self._size = 0

    def for_call(self, run: str, step: str, conversation: Conversation) -> Transcript | None:
        """Return the step's transcript, or None if the cache is full or would have to hold attachments' bytes."""
        transcript = self._drop(run, step) or Transcript()
        size = conversation.size + _BYTES_PER_MESSAGE * len(conversation.messages)
        if conversation.has_attachments or self._size + size > MAX_BYTES:
            return None
        expiry = asyncio.get_running_loop().call_later(UNUSED_SECONDS, self._drop, run, step)
        self._entries.setdefault(run, {})[step] = _Entry(transcript, size, expiry)
        self._size += size
        return transcript

    def on_commit(self, cached: CachedRun, run: RunState, events: list[Event]) -> None:
        if run.id not in self._entries:
            return
        if run.progress.status != "running":
            self.on_load(cached, run)
        for path in {event.step for event in events} & self._entries.get(run.id, {}).keys():
            if run.steps[path].ended:
                self._drop(run.id, path)

    def on_load(self, cached: CachedRun, run: RunState) -> None:
        """Drop the run's transcripts. A reloaded run's messages are other objects, so none would match."""
        for step in list(self._entries.get(run.id, ())):
            self._drop(run.id, step)

    def _drop(self, run: str, step: str) -> Transcript | None:
        if (entry := self._entries.get(run, {}).pop(step, None)) is None:
            return None
        if not self._entries[run]:
            del self._entries[run]
        entry.expiry.cancel()
        self._size -= entry.size
        return entry.transcript
