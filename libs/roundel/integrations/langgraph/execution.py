"""A node or a tool that runs in a worker, and stops before and after each model request so that this can be a step."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from typing import Any
from uuid import UUID

from langchain_core.outputs import LLMResult

from roundel.integrations.langgraph.models import ChatRequest, ModelListener
from roundel.workflows.errors import StepFailed
from roundel_contracts.activations import FrameworkAnswer
from roundel_contracts.base import Failure, Json
from roundel_contracts.conversation import AssistantMessage, Usage
from roundel_core.agent.conversation import BYTES_A_TOKEN

Replies = list[tuple[str, Json | Failure]]
"""The outcomes of a function's model requests so far, each with the request's key."""

_WAIT_SECONDS = 60
"""How long a stopped function waits for its next step before it is abandoned, as if its worker had died."""


class _Abandoned(BaseException):
    """Ends a function that nobody will let go on. It is no `Exception`, so that the function does not carry on."""


@dataclass(frozen=True, slots=True)
class _Ended:
    result: object = None
    error: BaseException | None = None


def take_reply(replies: Replies, request: ChatRequest) -> bool:
    """Give a request the recorded answer or failure, if there is one that it can be given."""
    for nth, (key, reply) in enumerate(replies):
        if key == request.key and (isinstance(reply, Failure) or reply["asked_cache"]):
            del replies[nth]
            if isinstance(reply, Failure):
                raise StepFailed.of(reply)
            request.answer = reply
            return True
    return False


class NodeExecution(ModelListener):
    """A running node or tool. It makes one model request at a time, and none that `replies` already answers."""

    def __init__(
        self, name: str, function: Callable[[], Awaitable[object]], replies: Replies, *, of_a_tool: bool
    ) -> None:
        super().__init__(name)
        self.loop, self.closed = asyncio.get_running_loop(), False
        self.on_close: Callable[[], object] = lambda: None
        self._replies, self._may_call_tools = list(replies), of_a_tool
        self._stops: asyncio.Queue[ChatRequest | LLMResult | BaseException | _Ended] = asyncio.Queue()
        self._go, self._lock = asyncio.Event(), asyncio.Lock()
        self._current: tuple[UUID, ChatRequest] | None = None
        self._publish: Callable[[str], None] = lambda text: None
        self._text, self._room = list[str](), inf
        self._task = asyncio.create_task(self._run(function))

    async def advance(self) -> ChatRequest | object:
        """Let the function go on, to its next request or its result. Raises what it raises."""
        stop = await self._next_stop()
        if isinstance(stop, _Ended) and stop.error:
            raise stop.error
        return stop.result if isinstance(stop, _Ended) else stop

    def prompt_texts(self) -> list[str]:
        """The texts of the request at which the function has stopped."""
        return [message.text for message in self._current[1].messages] if self._current else []

    async def make_request(self, limit: int | None, publish: Callable[[str], None]) -> FrameworkAnswer:
        """Let the pending request run. It cannot be given a limit, so its stream is cut at about `limit` tokens."""
        if self._current is None:
            raise ConnectionError(f"{self.name} no longer waits for this request.")
        _, request = self._current
        self._publish, self._text, self._room = publish, [], limit or inf
        self.blocking_handler.want_stream(True)
        stop = await self._next_stop()
        self.blocking_handler.want_stream(False)
        if isinstance(stop, LLMResult):
            answer = request.answer_of(stop)
            publish("" if self._text else answer.message.text)
            return answer
        if limit and self._room <= 0:
            return FrameworkAnswer(message=AssistantMessage(text="".join(self._text)), usage=Usage(output_tokens=limit))
        if isinstance(stop, Exception):
            raise stop
        self.close()
        raise ConnectionError(f"{self.name} gave up on this request.")

    def close(self) -> None:
        self.closed = True
        self._go.set()
        self._task.cancel()
        self.on_close()

    async def _run(self, function: Callable[[], Awaitable[object]]) -> None:
        try:
            with self.listening():
                self._stops.put_nowait(_Ended(await function()))
        except BaseException as error:
            self._stops.put_nowait(_Ended(error=error))

    async def _next_stop(self) -> ChatRequest | LLMResult | BaseException | _Ended:
        if self._stops.empty():
            self._go.set()
        try:
            return await self._stops.get()
        except asyncio.CancelledError:
            self.close()
            raise

    async def _stop_at(self, stop: ChatRequest | LLMResult | BaseException) -> None:
        if not self.closed:
            self._go.clear()
            self._stops.put_nowait(stop)
            timer = self.loop.call_later(_WAIT_SECONDS, self.close)
            try:
                await self._go.wait()
            finally:
                timer.cancel()

    async def _begin(self, id: UUID, request: ChatRequest) -> None:
        self._may_call_tools = False
        if self.closed or take_reply(self._replies, request):
            return
        await self._lock.acquire()
        self._current = id, request
        try:
            await self._stop_at(request)
        finally:
            if self.closed or not self._go.is_set():
                self._release()

    async def _end(self, id: UUID, outcome: LLMResult | BaseException) -> None:
        if self._current and self._current[0] == id:
            try:
                await self._stop_at(outcome)
            finally:
                self._release()

    def _release(self) -> None:
        self._current = None
        with suppress(RuntimeError):
            self._lock.release()

    # What the function's own thread or task calls

    async def started(self, id: UUID, request: ChatRequest) -> None:
        await self._on_own_loop(self._begin(id, request))

    async def ended(self, id: UUID, outcome: LLMResult | BaseException) -> None:
        await self._on_own_loop(self._end(id, outcome))

    async def _on_own_loop(self, waiting: Coroutine[Any, Any, None]) -> None:
        if asyncio.get_running_loop() is self.loop:
            await waiting
        else:
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(waiting, self.loop))
        if self.closed:
            raise _Abandoned

    def block(self, telling: Coroutine[Any, Any, None]) -> None:
        if asyncio._get_running_loop() is self.loop:
            super().block(telling)
        asyncio.run_coroutine_threadsafe(telling, self.loop).result()

    def on_token(self, id: UUID, text: str, size: int) -> None:
        if self.closed:
            raise _Abandoned
        self._text += [text] if text else []
        self._publish(text)
        self._room -= max(1, size / BYTES_A_TOKEN)  # A chunk with no text may be a token of reasoning.
        if self._room <= 0:
            raise OverflowError("The answer has reached what the budget set aside for it.")

    def tool_started(self, name: str) -> None:
        """Allow a tool to call another tool directly, unless a model that it asked may have chosen the call."""
        if not self._may_call_tools:
            super().tool_started(name)
