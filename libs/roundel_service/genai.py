"""Span names and attributes in OpenTelemetry's conventions for generative AI, kept together as they still change."""

from pydantic_core import to_json

from roundel_contracts.base import Json
from roundel_contracts.conversation import Message, Prompt
from roundel_contracts.events import run as e
from roundel_contracts.models import ModelSettings
from roundel_contracts.tool_calls import Answer, CallTool, Returned
from roundel_service import spans
from roundel_service.spans import Attributes
from roundel_values.masking import mask

_OPERATION = "gen_ai.operation.name"
_CONVERSATION = "gen_ai.conversation.id"
_MESSAGES = 20
_TEXT_CHARS = 4000
"""The most characters of one text in a span. The log has the whole text."""


def step_span(kind: str, name: str, conversation: str) -> tuple[str, Attributes]:
    if kind in ("agent", "skill"):
        return f"invoke_agent {name}", {
            _OPERATION: "invoke_agent",
            "gen_ai.agent.name": name,
            _CONVERSATION: conversation,
        }
    if kind == "team":
        return f"invoke_workflow {name}", {_OPERATION: "invoke_workflow", "gen_ai.workflow.name": name}
    return f"step {name}", {}


def model_request_span(
    model: str, settings: ModelSettings, conversation: str, prompt: Prompt | None
) -> tuple[str, Attributes]:
    attributes: Attributes = {
        _OPERATION: "chat",
        _CONVERSATION: conversation,
        "gen_ai.provider.name": settings.provider,
        "gen_ai.request.model": settings.model or model,
        "gen_ai.request.max_tokens": settings.max_output_tokens,
    }
    if prompt:
        attributes["gen_ai.system_instructions"] = _json([{"type": "text", "content": prompt.system}])
        attributes["gen_ai.input.messages"] = _json(list(map(_message, prompt.messages[-_MESSAGES:])))
    return f"chat {settings.model or model}", attributes


def model_outcome_attributes(outcome: e.ModelOutcome) -> Attributes:
    attributes: Attributes = {
        "gen_ai.usage.input_tokens": outcome.usage.input_tokens,
        "gen_ai.usage.output_tokens": outcome.usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": outcome.usage.cached_tokens,
        "roundel.cost_usd": outcome.usage.cost_usd,
    }
    if spans.content_enabled() and isinstance(outcome, e.ModelCompleted):
        reason = "tool_call" if outcome.message.tool_calls else "stop"
        attributes["gen_ai.output.messages"] = _json([_message(outcome.message) | {"finish_reason": reason}])
    return attributes


def tool_call_attributes(call: CallTool, answer: Answer | None) -> Attributes:
    attributes: Attributes = {
        _OPERATION: "execute_tool",
        "gen_ai.tool.name": call.tool,
        "gen_ai.tool.call.id": call.effect,
        "roundel.run": call.run,
        "roundel.step": call.step,
        "roundel.answer": answer.answer if answer else None,
    }
    if spans.content_enabled():
        attributes["gen_ai.tool.call.arguments"] = _json(call.arguments)
        if isinstance(answer, Returned):
            attributes["gen_ai.tool.call.result"] = _json(answer.excerpt or answer.result)
    return attributes


def _message(message: Message) -> dict[str, Json]:
    if message.role == "tool":
        return {
            "role": "tool",
            "parts": [{"type": "tool_call_response", "id": message.call_id, "response": message.text}],
        }
    texts = [{"type": "text", "content": message.text}] if message.text else []
    calls = [{"type": "tool_call", **dict(call)} for call in getattr(message, "tool_calls", ())]
    return {"role": message.role, "parts": [*texts, *calls]}


def _json(value: Json) -> str:
    return to_json(_truncate(spans.scrubbed(mask(value)))).decode()


def _truncate(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _truncate(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_truncate(item) for item in value[:100]]
    return value[:_TEXT_CHARS] + "…" if isinstance(value, str) and len(value) > _TEXT_CHARS else value
