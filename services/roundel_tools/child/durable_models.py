"""Makes the model requests of `durable` agents, with their own model objects, and streams their text."""

import asyncio
from collections.abc import Callable
from math import inf

from roundel.workflows.errors import WorkflowError
from roundel.workflows.steps import DurableModelRequest
from roundel_bus import subjects
from roundel_bus.wire import Message
from roundel_contracts.activations import FrameworkAnswer, WorkflowDecision
from roundel_contracts.base import Failure
from roundel_contracts.conversation import Delta
from roundel_contracts.requests import CallsCancelled
from roundel_contracts.requests.workflows import AskFrameworkModel
from roundel_tools.pipeline import results
from roundel_tools.pipeline.executor import ToolExecution, ToolExecutor
from roundel_values.json_values import clean, clean_text, shorten
from roundel_values.redaction import StreamRedactor, ValueRedactor
from roundel_values.scrubber import Scrubber

MODEL_SECONDS = 600
_DELTA_CHARS = 8192
_UNREDACTED = (
    "The prompt was not sent, since the agent's own code put a value into it that `redact` lists. "
    "Fetch that value in a tool or a ctx.step, which gives a placeholder."
)

Publish = Callable[[str, bytes], None]


class DurableModelRequests:
    def __init__(self, scrubber: Scrubber, executor: ToolExecutor, publish: Publish) -> None:
        self._scrubber = scrubber
        self._publish = publish
        self._executor = executor
        self._under_way: dict[str, ToolExecution] = {}

    def on_cancellation(self, message: Message) -> None:
        for effect in self._under_way.keys() & CallsCancelled.from_bytes(message.data).effects:
            self._under_way[effect].cancel()

    async def ask(self, request: AskFrameworkModel, own: DurableModelRequest) -> WorkflowDecision:
        home, offset, limit = asyncio.get_running_loop(), 0, request.max_output_tokens
        subject, scrubber = subjects.deltas(request.workspace, request.run), self._scrubber
        safe, redactor = StreamRedactor(request.redact), ValueRedactor(request.redact)

        def publish(piece: str) -> None:
            nonlocal offset
            piece = safe.take(piece)
            for start in range(0, len(piece), _DELTA_CHARS):
                text = clean_text(piece[start : start + _DELTA_CHARS])
                delta = Delta(step=request.step, request_seq=request.request_seq, offset=offset, text=text)
                home.call_soon_threadsafe(self._publish, subject, delta.to_bytes())
                offset += len(text)

        async def run() -> FrameworkAnswer:
            if request.redact and any(redactor.masked(text) != text for text in own.texts()):
                raise WorkflowError(_UNREDACTED, "unredacted_prompt")
            return await own.run(limit, publish)

        execution = self._under_way[request.effect] = self._executor.start(run, {}, inf)
        ended = await execution.wait(MODEL_SECONDS)
        self._under_way.pop(request.effect)
        if error := execution.error if ended else TimeoutError(f"It gave no whole answer in {MODEL_SECONDS} s."):
            execution.cancel()
            if isinstance(error, WorkflowError):
                return WorkflowDecision(done=True, error=error.failure)
            message = shorten(scrubber.text(clean_text(f"{type(error).__name__}: {results.message_of(error)}")), 2000)
            return WorkflowDecision(done=True, error=Failure(code="model_error", message=message, retryable=True))
        answer: FrameworkAnswer = execution.result
        cut = (
            f"The answer was cut off at the {limit} tokens that were set aside for it. Raise max_tokens, or the budget."
        )
        failure = (
            Failure(code="model_output_limit", message=cut) if answer.usage.output_tokens >= (limit or inf) else None
        )
        return WorkflowDecision(done=True, output=scrubber.value(clean(answer.model_dump())), error=failure)
