"""Intercepts a graph's model requests: LangChain's callbacks report each one, and its cache can answer it."""

from abc import ABC, abstractmethod
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import UUID

from langchain_core.caches import BaseCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.globals import get_llm_cache, set_llm_cache
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langchain_core.messages import ToolMessage as ToolResult
from langchain_core.outputs import ChatGeneration, Generation, LLMResult
from langchain_core.tracers.context import register_configure_hook

from roundel.integrations.agent import Effects, address_of, not_durable
from roundel.integrations.values import Codec
from roundel.workflows.steps import DurablePrompt
from roundel_contracts.activations import FrameworkAnswer, FrameworkModel
from roundel_contracts.base import Json
from roundel_contracts.conversation import (
    AssistantMessage,
    Message,
    Opaque,
    ToolCall,
    ToolMessage,
    ToolSpec,
    Usage,
    UserMessage,
)
from roundel_values.json_values import digest


@dataclass
class ChatRequest:
    """One request of a chat model, before it is made."""

    serialized: dict[str, Any]
    messages: list[BaseMessage]
    parameters: dict[str, Any]
    metadata: dict[str, Any]
    answer: Json = None
    """The recorded answer, which the cache is to give."""
    asked_cache: bool = False

    @cached_property
    def model(self) -> FrameworkModel:
        given, limit = self.serialized.get("kwargs", {}), self.metadata.get("ls_max_tokens")
        return FrameworkModel(
            name=self.metadata.get("ls_model_name") or self.serialized["name"],
            provider=self.metadata.get("ls_provider") or "langchain",
            base_url=address_of(given.get("openai_api_base") or given.get("base_url")),
            max_output_tokens=limit,
            unlimited=not limit,
        )

    @cached_property
    def key(self) -> str:
        """A hash of the model and the messages, which is the same whenever the node runs."""
        said = [[each.type, each.text, getattr(each, "tool_calls", None)] for each in self.messages]
        return digest([self.model.name, said])[:16]

    def prompt(self, effects: Effects) -> DurablePrompt:
        system = "\n\n".join(each.text for each in self.messages if isinstance(each, SystemMessage))
        tools = tuple(_spec(each, effects) for each in self.parameters.get("tools") or ())
        return DurablePrompt(
            system, tools, tuple(_neutral_message(it) for it in self.messages if not isinstance(it, SystemMessage))
        )

    def answer_of(self, result: LLMResult) -> FrameworkAnswer:
        messages = [each.message for each in result.generations[0] if isinstance(each, ChatGeneration)]
        used: Any = getattr(messages[0], "usage_metadata", None) or {}
        details = used.get("input_token_details", {})
        usage = Usage(
            input_tokens=used.get("input_tokens", 0),
            output_tokens=used.get("output_tokens", 0),
            cached_tokens=details.get("cache_read") or 0,
            cache_write_tokens=details.get("cache_creation") or 0,
        )
        data = {"messages": Codec().dump(messages), "asked_cache": self.asked_cache}
        opaque = Opaque(provider="langchain", model=self.model.name, data=data)
        return FrameworkAnswer(
            message=_assistant_message(messages[0]).model_copy(update={"opaque": opaque}), usage=usage
        )


def messages_of(answer: Json) -> list[BaseMessage]:
    messages: list[BaseMessage] = Codec().load(answer["messages"])
    return messages


def _spec(tool: Any, effects: Effects) -> ToolSpec:
    """A tool's spec from any provider's format. A tool with no schema is one that the provider runs, and is refused."""
    told = tool.get("function") or tool.get("toolSpec") or tool
    schema = told.get("parameters", told.get("input_schema", told.get("inputSchema")))
    if schema is None and tool.get("type") != "function":
        name = tool.get("name") or tool.get("type") or next(iter(tool), "")
        raise not_durable(f"The provider's own tool {name}", "Its provider runs it unasked. Use a function tool.")
    return effects.spec_of(told["name"], told.get("description"), schema or {})


def _assistant_message(message: BaseMessage) -> AssistantMessage:
    calls = (*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ()))
    made = (ToolCall(id=it["id"] or "", name=it["name"] or "", arguments=it["args"]) for it in calls)
    return AssistantMessage(text=str(message.text), tool_calls=tuple(made))


def _neutral_message(message: BaseMessage) -> Message:
    """The message in provider-neutral form, with a file shown only by its kind."""
    if isinstance(message, AIMessage):
        return _assistant_message(message)
    blocks = [message.content] if isinstance(message.content, str) else message.content
    text = "".join(it if isinstance(it, str) else it.get("text", f"[{it.get('type')}]") for it in blocks)
    if isinstance(message, ToolResult):
        return ToolMessage(call_id=message.tool_call_id, text=text, is_error=message.status == "error")
    return UserMessage(text=text)


_REQUEST: ContextVar[ChatRequest | None] = ContextVar("request", default=None)


class _RecordedAnswers(BaseCache):
    """A cache that gives recorded answers. Outside a durable graph, it delegates to the cache that was set before."""

    def __init__(self, other: BaseCache | None) -> None:
        self._other = other

    def lookup(self, prompt: str, llm_string: str) -> Sequence[Generation] | None:
        if (request := _REQUEST.get()) is None:
            return self._other.lookup(prompt, llm_string) if self._other else None
        request.asked_cache = True
        return [ChatGeneration(message=each) for each in messages_of(request.answer)] if request.answer else None

    async def alookup(self, prompt: str, llm_string: str) -> Sequence[Generation] | None:
        if self._other and _REQUEST.get() is None:
            return await self._other.alookup(prompt, llm_string)
        return self.lookup(prompt, llm_string)

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        if self._other and _REQUEST.get() is None:
            self._other.update(prompt, llm_string, return_val)

    async def aupdate(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        if self._other and _REQUEST.get() is None:
            await self._other.aupdate(prompt, llm_string, return_val)

    def clear(self, **options: Any) -> None:
        if self._other:
            self._other.clear(**options)


class ModelListener(ABC):
    """Receives each model request and each tool call of the code that runs under `listening`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.blocking_handler = _BlockingHandler(self)

    @abstractmethod
    async def started(self, id: UUID, request: ChatRequest) -> None:
        """Return when the request may be made, or has been given its `answer`."""

    async def ended(self, id: UUID, outcome: LLMResult | BaseException) -> None:  # noqa: B027
        """Return when the code may go on."""

    def on_token(self, id: UUID, text: str, size: int) -> None:  # noqa: B027
        """Receive a chunk of an answer: its text, and its size in characters including tool calls."""

    def tool_started(self, name: str) -> None:
        remedy = "Put the tool into a ToolNode of this graph, or of one that `durable` has wrapped."
        raise not_durable(f"The call of {name} that {self.name} makes itself", remedy)

    def block(self, telling: Coroutine[Any, Any, None]) -> None:
        """Wait for `started` or `ended` on behalf of a sync method of the model."""
        telling.close()
        raise not_durable(f"A model's sync `invoke` or `stream` in {self.name}", "Use `await model.ainvoke` there.")

    @contextmanager
    def listening(self) -> Iterator[None]:
        if not isinstance(cache := get_llm_cache(), _RecordedAnswers):
            set_llm_cache(_RecordedAnswers(cache))
        tokens = _AWAITING.set(_AwaitingHandler(self)), _BLOCKING.set(self.blocking_handler), _REQUEST.set(None)
        try:
            yield
        finally:
            for token in tokens:
                token.var.reset(token)  # type: ignore[arg-type]


class _Handler(BaseCallbackHandler):
    """A callback handler. Async methods call the awaiting one first, and sync ones the blocking. The first one wins."""

    run_inline = raise_error = True
    ignore_chain = ignore_retriever = ignore_custom_event = ignore_retry = True

    def __init__(self, listener: ModelListener) -> None:
        self._listener = listener

    def _takes(self, id: UUID) -> bool:
        return self._listener.blocking_handler.takers.setdefault(id, self) is self

    def _start(self, id: UUID, serialized: Any, prompts: Any, told: dict[str, Any]) -> Coroutine[Any, Any, None]:
        if len(prompts) != 1 or told.get("batch_size", 1) != 1:
            raise not_durable(f"`generate` with several prompts in {self._listener.name}", "Use `batch`.")
        _REQUEST.set(
            request := ChatRequest(serialized, prompts[0], told["invocation_params"], told.get("metadata") or {})
        )
        return self._listener.started(id, request)


class _AwaitingHandler(_Handler):
    async def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **told: Any) -> None:
        if self._takes(run_id):
            await self._start(run_id, serialized, messages, told)

    async def on_llm_end(self, response: LLMResult, *, run_id: UUID, **told: Any) -> None:
        if self._takes(run_id):
            await self._listener.ended(run_id, response)

    async def on_llm_error(self, error: BaseException, *, run_id: UUID, **told: Any) -> None:
        if self._takes(run_id):
            await self._listener.ended(run_id, error)


class _BlockingHandler(_Handler):
    def __init__(self, listener: ModelListener) -> None:
        super().__init__(listener)
        self.takers: dict[UUID, _Handler] = {}

    def want_stream(self, wanted: bool) -> None:
        """Turn streaming on or off. A model streams if one of its handlers has these two methods."""
        self.tap_output_iter = self.tap_output_aiter = (lambda run_id, output: output) if wanted else None

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **told: Any) -> None:
        if self._takes(run_id):
            self._listener.block(self._start(run_id, serialized, messages, told))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **told: Any) -> None:
        if self._takes(run_id):
            self._listener.block(self._listener.ended(run_id, response))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **told: Any) -> None:
        if self._takes(run_id):
            self._listener.block(self._listener.ended(run_id, error))

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **told: Any) -> None:
        text, calls = str(chunk.text), getattr(chunk.message, "tool_call_chunks", ())
        self._listener.on_token(run_id, text, len(text) + sum(len(each["args"] or "") for each in calls))

    def on_llm_start(self, serialized: dict[str, Any], *args: Any, **told: Any) -> None:
        raise not_durable(f"{serialized.get('name')}, which is no chat model,", "Use a chat model.")

    def on_tool_start(self, serialized: dict[str, Any], *args: Any, **told: Any) -> None:
        self._listener.tool_started(serialized["name"])


_AWAITING: ContextVar[BaseCallbackHandler | None] = ContextVar("awaiting_handler", default=None)
_BLOCKING: ContextVar[BaseCallbackHandler | None] = ContextVar("blocking_handler", default=None)
register_configure_hook(_AWAITING, inheritable=False)
register_configure_hook(_BLOCKING, inheritable=False)
