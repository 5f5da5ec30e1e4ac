"""Keeps the encoded conversation of each agent that is at work, for its next model call."""

import asyncio
from typing import NamedTuple

from roundel_contracts.events import Event
from roundel_core.agent.conversation import Conversation
from roundel_core.kernel.run import Run
from roundel_models.wire.transcript import Transcript
from roundel_orchestrator.runs.cache import CachedRun

MAX_BYTES = 64 * 1024 * 1024
"""Of all the conversations. One that finds no room is encoded anew for each call."""
UNUSED_SECONDS = 30
"""Encoding anew is cheap beside a longer wait than this. It also frees what a run that has moved left behind."""

_BYTES_A_MESSAGE = 512
"""About what a message's dictionaries take, beside its text."""


class _Kept(NamedTuple):
    transcript: Transcript
    size: int
    expiry: asyncio.TimerHandle


class Transcripts:
    """Each belongs to one step of one run, and is dropped when the step ends, or the run waits or ends."""

    def __init__(self) -> None:
        self._kept: dict[str, dict[str, _Kept]] = {}
        """By run and step."""
        self._size = 0

    def for_a_call(self, run: str, step: str, conversation: Conversation) -> Transcript | None:
        """None if there is no room, or if it has attachments, whose bytes are held for one call at a time."""
        transcript = self._drop(run, step) or Transcript()
        size = conversation.size + _BYTES_A_MESSAGE * len(conversation.messages)
        if conversation.has_attachments or self._size + size > MAX_BYTES:
            return None
        expiry = asyncio.get_running_loop().call_later(UNUSED_SECONDS, self._drop, run, step)
        self._kept.setdefault(run, {})[step] = _Kept(transcript, size, expiry)
        self._size += size
        return transcript

    def on_commit(self, cached: CachedRun, run: Run, events: list[Event]) -> None:
        if run.id not in self._kept:
            return
        if run.progress.status != "running":
            self.on_load(cached, run)
        for path in {event.step for event in events} & self._kept.get(run.id, {}).keys():
            if run.steps[path].ended:
                self._drop(run.id, path)

    def on_load(self, cached: CachedRun, run: Run) -> None:
        """Drop all of the run's. Once it has been loaded again, its messages are other objects."""
        for step in list(self._kept.get(run.id, ())):
            self._drop(run.id, step)

    def _drop(self, run: str, step: str) -> Transcript | None:
        if (kept := self._kept.get(run, {}).pop(step, None)) is None:
            return None
        if not self._kept[run]:
            del self._kept[run]
        kept.expiry.cancel()
        self._size -= kept.size
        return kept.transcript
