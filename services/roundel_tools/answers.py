"""Takes a worker's answers to their runs: confirmed one by one, or in batches that get no reply."""

import asyncio
from time import time

from roundel_bus import subjects
from roundel_contracts.activations import ContinuationResult
from roundel_contracts.problems import Refused
from roundel_contracts.requests import RecordToolAnswer
from roundel_contracts.tool_calls import Answer, CallTool
from roundel_service.runtime import Runtime
from roundel_service.tasks import retry_while_unavailable

FRESH_SECONDS = 0.75
"""A call that was queued less long ago is cheap to repeat, and its orchestrator is not yet sending it again."""

_ENVELOPE = b'{"answers":[%b]}'
"""A `ToolAnswers`, around answers that are encoded already."""


class AnswerSender:
    """A quick call's answer goes in a batch, and any other is confirmed.

    If a batch is lost, its calls are sent again: a read runs again, and a write has its answer in its claim.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._batches: dict[str, list[bytes]] = {}
        """By the address of their orchestrator. Each is sent in the next turn of the event loop."""
        self._bytes = 0

    async def send(
        self, call: CallTool, answer: Answer, queued_at: float, continued: ContinuationResult | None
    ) -> None:
        """Returns once the call may leave its queue."""
        command = RecordToolAnswer(
            run=call.run, request_seq=call.request_seq, epoch=call.epoch, answer=answer, continued=continued
        )
        if time() - queued_at < FRESH_SECONDS and call.answer_to and self._add(call.answer_to, command.to_bytes()):
            await asyncio.sleep(0)  # The batch goes first.
            return
        try:
            await retry_while_unavailable(lambda: self._runtime.asker.ask(command, timeout=3))
        except Refused as refused:
            if refused.code != "run_not_found":
                raise

    def _add(self, address: str, encoded: bytes) -> bool:
        """False if the answer cannot go in a batch: it is too large for one, or NATS is away."""
        room = self._runtime.bus.inline_bytes - len(_ENVELOPE)
        if len(encoded) >= room or not self._runtime.bus.up:
            return False
        if self._bytes + len(encoded) >= room:
            self._flush()
        if not self._batches:
            asyncio.get_running_loop().call_soon(self._flush)
        self._batches.setdefault(address, []).append(encoded)
        self._bytes += len(encoded) + 1
        return True

    def _flush(self) -> None:
        batches, self._batches, self._bytes = self._batches, {}, 0
        for address, answers in batches.items():
            self._runtime.bus.tell(subjects.tool_answers(address), _ENVELOPE % b",".join(answers))
