"""Converts a definition to an A2A card, a run to a task, and a message to a run's input."""

from a2a import types as a2a
from a2a.utils.errors import InvalidParamsError
from google.protobuf.json_format import ParseDict

from roundel_contracts.base import Json
from roundel_contracts.reviews import Review
from roundel_contracts.views import StoredDefinition
from roundel_core.kernel.run import RunState
from roundel_gateway.protocols import client_messages
from roundel_gateway.protocols.follower import failure_of, pending_reviews, wait_reason
from roundel_values.attachments import AttachmentContent
from roundel_values.digits import WrittenNumber
from roundel_values.json_values import as_text, digest

_JSON = "application/json"
_MAX_DEPTH = 24
"""The deepest JSON to send as data. Protobuf stops at 100 nested messages, and a JSON level takes up to three."""
_STATES = {
    "queued": a2a.TaskState.TASK_STATE_SUBMITTED,
    "waiting": a2a.TaskState.TASK_STATE_AUTH_REQUIRED,
    "succeeded": a2a.TaskState.TASK_STATE_COMPLETED,
    "failed": a2a.TaskState.TASK_STATE_FAILED,
    "cancelled": a2a.TaskState.TASK_STATE_CANCELED,
}


def card_of(stored: StoredDefinition, url: str) -> a2a.AgentCard:
    name, schema = stored.name, stored.definition.input_schema
    description = stored.definition.description or f"The {stored.kind} {name}."
    takes = f" Its input must fit this JSON Schema: {as_text(schema)}" if schema else ""
    bearer = a2a.SecurityScheme(http_auth_security_scheme=a2a.HTTPAuthSecurityScheme(scheme="Bearer"))
    return a2a.AgentCard(
        name=name,
        description=description,
        version=str(stored.version),
        supported_interfaces=[a2a.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")],
        capabilities=a2a.AgentCapabilities(streaming=True, push_notifications=False),
        security_schemes={"key": bearer},
        security_requirements=[a2a.SecurityRequirement(schemes={"key": a2a.StringList()})],
        default_input_modes=["text/plain", _JSON, "image/*", "application/pdf"],
        default_output_modes=["text/plain", _JSON],
        skills=[a2a.AgentSkill(id=name, name=name, description=description + takes, tags=[stored.kind])],
    )


def content_of(message: a2a.Message, as_sent: list[Json]) -> Json:
    """A message's content. Data parts are read from `as_sent`, since protobuf turns every number into a float."""
    parts: list[Json] = []
    for nth, (part, sent) in enumerate(zip(message.parts, as_sent, strict=True)):
        type, path = "image" if part.media_type.startswith("image/") else "file", ("message", "parts", nth)
        match part.WhichOneof("content"):
            case "text":
                parts.append(part.text)
            case "data":
                parts.append(sent["data"])
            case "raw":
                parts.append(
                    client_messages.attachment(
                        type, AttachmentContent.of(part.raw, part.media_type).url, part.filename, path
                    )
                )
            case "url":
                parts.append(client_messages.attachment(type, part.url, part.filename, path))
            case _:
                raise InvalidParamsError(f"message.parts[{nth}]: Give its text, data, raw or url.")
    return parts[0] if len(parts) == 1 else client_messages.content_of(parts)


def question_of(run: RunState) -> Review | None:
    """The pending question, which is the only review that a calling agent may decide."""
    return next((review for review in pending_reviews(run) if review.kind == "question"), None)


def context_of(run: RunState) -> str:
    return run.start.thread or run.id


def task_of(run: RunState) -> a2a.Task:
    artifacts = [answer(run.output)] if run.progress.status == "succeeded" and run.output is not None else []
    return a2a.Task(id=run.id, context_id=context_of(run), status=status_of(run), artifacts=artifacts)


def status_of(run: RunState) -> a2a.TaskStatus:
    now, text = run.progress.status, wait_reason(run)
    status = a2a.TaskStatus(state=_STATES.get(now, a2a.TaskState.TASK_STATE_WORKING))
    if now == "waiting" and (question := question_of(run)):
        choices = f" Choose from: {', '.join(question.context['choices'])}." if "choices" in question.context else ""
        status.state, text = a2a.TaskState.TASK_STATE_INPUT_REQUIRED, question.message + choices
    elif now in ("failed", "cancelled"):
        text = failure_of(run).problem.detail
    if text:
        id, parts = f"msg_{digest([run.id, text, sorted(run.progress.reviews)])[:24]}", [a2a.Part(text=text)]
        status.message.CopyFrom(
            a2a.Message(
                message_id=id, task_id=run.id, context_id=context_of(run), role=a2a.Role.ROLE_AGENT, parts=parts
            )
        )
    if run.ended_at:
        status.timestamp.FromDatetime(run.ended_at)
    return status


def answer(value: Json) -> a2a.Artifact:
    """A run's output as an artifact. A value that protobuf would alter is sent as JSON text."""
    if isinstance(value, str):
        part = a2a.Part(text=value)
    elif _fits_protobuf(value, _MAX_DEPTH):
        part = ParseDict({"data": value}, a2a.Part(media_type=_JSON))
    else:
        part = a2a.Part(text=as_text(value), media_type=_JSON)
    return a2a.Artifact(artifact_id="output", name="output", parts=[part])


def _fits_protobuf(value: Json, depth: int) -> bool:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return depth > 0 and all(_fits_protobuf(item, depth - 1) for item in items)
    if isinstance(value, WrittenNumber):
        return value.fits_float
    return not isinstance(value, int) or abs(value) <= 2**53
