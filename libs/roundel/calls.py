"""Each request of the HTTP API as data, with how to read its answer. Both clients send these."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Generic, Literal, TypeAlias, TypedDict, TypeVar
from urllib.parse import quote
from uuid import uuid4

import httpx2
from pydantic import BaseModel, RootModel, ValidationError

from roundel.building import Built, Typed
from roundel.errors import ApiError, OutputMismatch
from roundel.files import File
from roundel.typed_values import from_json_value, to_json_value
from roundel_contracts.base import Json
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.definitions import Definition
from roundel_contracts.grants import Grant
from roundel_contracts.models import ModelView
from roundel_contracts.origins import ProjectFiles
from roundel_contracts.problems import Problem
from roundel_contracts.records import CloudEvent
from roundel_contracts.reviews import Review
from roundel_contracts.schedules import Overlap, Schedule
from roundel_contracts.search import ThreadSummary
from roundel_contracts.views import (
    ENDED,
    Applied,
    Frame,
    HandoffView,
    MessageView,
    Page,
    RunSummary,
    RunView,
    StoredDefinition,
    StrategyView,
    ThreadMessage,
)
from roundel_values import digits
from roundel_values.attachments import AttachmentRef
from roundel_values.json_values import as_text

T = TypeVar("T", bound=BaseModel)
Verb: TypeAlias = Literal["cancel", "pause", "resume"]

LONGEST_WAIT_SECONDS = 60.0
REVIEW_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Call(Generic[T]):
    method: str
    path: str
    reply: type[T]
    query: Mapping[str, Any] = field(default_factory=dict)
    body: Json = None
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def repeatable(self) -> bool:
        """Whether sending it twice does no more than sending it once."""
        return self.method in ("GET", "PUT") or "Idempotency-Key" in self.headers

    def request(self, http: httpx2.Client | httpx2.AsyncClient, after: str | None = None) -> httpx2.Request:
        query = {name: value for name, value in {**self.query, "after": after}.items() if value is not None}
        content = None if self.body is None else digits.dumps(self.body)
        headers = {"Content-Type": "application/json", **self.headers}
        return http.build_request(self.method, self.path, params=query, content=content, headers=headers)

    def read(self, response: httpx2.Response) -> T:
        check(response)
        if digits.TAB in response.content:
            return self.reply.model_validate(digits.decode_for_user(response.content))
        return self.reply.model_validate_json(response.content or b"null")


@dataclass(frozen=True)
class Harmless(Call[T]):
    """A POST that may be sent twice."""

    @property
    def repeatable(self) -> bool:
        return True


@dataclass(frozen=True)
class Exact(Call[T]):
    """Every number of its answer keeps its spelling, so that `10.50` can become that `Decimal`."""

    def read(self, response: httpx2.Response) -> T:
        check(response)
        return self.reply.model_validate(digits.decode(response.content))


@dataclass(frozen=True)
class Download(Call[RootModel[bytes]]):
    """Its answer is a file, and not JSON."""

    def read(self, response: httpx2.Response) -> RootModel[bytes]:
        check(response)
        return self.reply(response.content)


def check(response: httpx2.Response) -> None:
    if response.is_success:
        return
    try:
        problem = Problem.model_validate_json(response.content)
    except ValidationError:
        detail = f"{response.url.host} answered {response.status_code}, and not as Roundel does. Check the URL."
        problem = Problem(title=response.reason_phrase, status=response.status_code, code="http", detail=detail)
    raise ApiError(problem)


def path(collection: str, name: str, rest: str = "") -> str:
    return f"/v1/{collection}/{quote(name, safe='').replace('.', '%2E')}{rest}"


def start_run(target: str | Typed | Mapping[str, Json], input: Json, key: str | None, **options: Json) -> Call[RunView]:
    """Always with an idempotency key, so that a start whose answer was lost can be sent again."""
    if isinstance(target, Typed) and not isinstance(target, Built):
        target = target.name
    documents = [] if isinstance(target, str) else documents_of([target])
    what = {"definition": documents[0], "uses": documents[1:]} if documents else {"target": target}
    body = {
        **what,
        "input": to_json_value(input),
        **{name: value for name, value in options.items() if value is not None},
    }
    return Call("POST", "/v1/runs", RunView, body=body, headers=once(key))


def documents_of(definitions: Sequence[Built | Mapping[str, Json]]) -> list[dict[str, Json]]:
    documents = [it for each in definitions for it in (each.documents() if isinstance(each, Built) else [dict(each)])]
    return [each for nth, each in enumerate(documents) if each not in documents[:nth]]


def once(key: str | None = None) -> dict[str, str]:
    return {"Idempotency-Key": quote(key or uuid4().hex)}


def get_run(id: str, at: int | None = None, wait: float | None = None, *, exact: bool = False) -> Call[RunView]:
    return (Exact if exact else Call)("GET", path("runs", id), RunView, {"at": at, "wait": wait})


def output_of(run: RunView, type: Any) -> Any:
    if type is Any:
        return run.output
    if run.erased:
        raise OutputMismatch(run, "It has been erased.")
    try:
        return from_json_value(type, run.output)
    except ValidationError as error:
        raise OutputMismatch(run, str(error)) from error


class RunFilters(TypedDict, total=False):
    """What runs are found by. A run must meet all that is given."""

    status: str | None
    target: str | None
    thread: str | None
    q: str | None
    """Words of the input, the output or the error."""
    metadata: Mapping[str, str | float | bool | None] | None
    error: str | None
    """Codes or globs, with commas between."""
    started_by: str | None
    since: datetime | str | None
    until: datetime | str | None
    """A `datetime` with no zone is in local time."""


def filter_of(filters: RunFilters) -> dict[str, Json]:
    """As a query has them, and a batch takes them."""
    given = {name: value for name, value in filters.items() if value is not None and name != "metadata"}
    times = {name: it.astimezone(UTC).isoformat() for name, it in given.items() if isinstance(it, datetime)}
    return given | times | {f"metadata.{key}": as_text(it) for key, it in (filters.get("metadata") or {}).items()}


def list_runs(filters: RunFilters) -> Call[Page[RunSummary]]:
    return Call("GET", "/v1/runs", Page[RunSummary], filter_of(filters))


def list_threads(target: str | None) -> Call[Page[ThreadSummary]]:
    return Call("GET", "/v1/threads", Page[ThreadSummary], {"target": target})


def tell_run(id: str, verb: Verb) -> Call[RunView]:
    return Harmless("POST", path("runs", id, f"/{verb}"), RunView)


def ends_that_obey(verb: Verb, refusal: ApiError) -> Collection[str]:
    """The statuses of a run that show this refusal to be no failure: an attempt whose answer was lost can end it."""
    if refusal.code != "run_ended" or not refusal.repeated:
        return ()
    return ENDED if verb == "resume" else ("cancelled",) if verb == "cancel" else ()


def send_message(id: str, content: Json, priority: int, step: str | None, cancellable: bool) -> Call[MessageView]:
    body = {"content": content, "priority": priority, "step": step, "cancellable": cancellable}
    return Call("POST", path("runs", id, "/messages"), MessageView, body=body, headers=once())


def withdraw_message(id: str, message: str) -> Call[MessageView]:
    return Call("DELETE", path("runs", id, f"/messages/{quote(message, safe='')}"), MessageView)


def get_prompt(id: str, seq: int) -> Call[RootModel[dict[str, Json]]]:
    return Call("GET", path("runs", id, f"/prompts/{seq:d}"), RootModel[dict[str, Json]])


def get_attachment(file: File | Mapping[str, Json] | str) -> Call[RootModel[bytes]]:
    url = file if isinstance(file, str) else file.url if isinstance(file, File) else file["url"]
    if not (reference := AttachmentRef.from_url(url)):
        raise ValueError(f"{url[:100]!r} is not the url of a stored attachment, which begins with attachment:.")
    return Download("GET", path("attachments", reference.sha256), RootModel[bytes])


def thread_messages(id: str) -> Call[Page[ThreadMessage]]:
    return Call("GET", path("threads", id, "/messages"), Page[ThreadMessage])


def list_models() -> Call[Page[ModelView]]:
    return Call("GET", "/v1/models", Page[ModelView])


def timeline(id: str, step: str | None, type: str | None) -> Call[Page[Frame]]:
    return Call("GET", path("runs", id, "/timeline"), Page[Frame], {"step": step, "type": type, "limit": 5000})


def list_handoffs(status: str | None, run: str | None) -> Call[Page[HandoffView]]:
    return Call("GET", "/v1/handoffs", Page[HandoffView], {"status": status, "run": run})


def list_reviews(status: str | None, run: str | None, decidable_by: str | None = None) -> Call[Page[Review]]:
    return Call("GET", "/v1/reviews", Page[Review], {"status": status, "run": run, "decidable_by": decidable_by})


def get_review(id: str) -> Call[Review]:
    return Call("GET", path("reviews", id), Review)


def decide(id: str, ballot: Mapping[str, Json], on_behalf_of: str | None = None) -> Call[Review]:
    headers = once() | ({} if on_behalf_of is None else {"Roundel-On-Behalf-Of": quote(on_behalf_of)})
    return Call("POST", path("reviews", id, "/decision"), Review, body=dict(ballot), headers=headers)


def end_of_log() -> Call[Page[CloudEvent]]:
    return Call("GET", "/v1/events", Page[CloudEvent], {"tail": "true"})


def list_grants() -> Call[Page[Grant]]:
    return Call("GET", "/v1/grants", Page[Grant])


def revoke_grant(id: str) -> Call[Grant]:
    return Call("DELETE", path("grants", id), Grant)


def list_strategies() -> Call[Page[StrategyView]]:
    return Call("GET", "/v1/strategies", Page[StrategyView])


def create_schedule(**keys: Json) -> Call[Schedule]:
    body = {name: value for name, value in keys.items() if value is not None}
    return Call("POST", "/v1/schedules", Schedule, body=body, headers=once())


class ScheduleKeys(TypedDict, total=False):
    """What can be changed of a schedule."""

    target: str
    input: Json
    cron: str
    timezone: str
    budget: Mapping[str, Json] | None
    overlap: Overlap
    catch_up_seconds: float
    paused: bool


def change_schedule(name: str, change: Mapping[str, Json]) -> Call[Schedule]:
    return Call("PUT", path("schedules", name), Schedule, body=dict(change))


def list_schedules() -> Call[Page[Schedule]]:
    return Call("GET", "/v1/schedules", Page[Schedule])


def get_schedule(name: str) -> Call[Schedule]:
    return Call("GET", path("schedules", name), Schedule)


def delete_definition(name: str) -> Call[RootModel[None]]:
    return Call("DELETE", path("definitions", name), RootModel[None])


def delete_schedule(name: str) -> Call[RootModel[None]]:
    return Call("DELETE", path("schedules", name), RootModel[None])


def list_tools() -> Call[Page[ToolSpec]]:
    return Call("GET", "/v1/tools", Page[ToolSpec])


def list_definitions() -> Call[Page[StoredDefinition]]:
    return Call("GET", "/v1/definitions", Page[StoredDefinition])


def list_built_in_definitions() -> Call[Page[Definition]]:
    return Call("GET", "/v1/built-in-definitions", Page[Definition])


def get_definition(name: str) -> Call[StoredDefinition]:
    return Call("GET", path("definitions", name), StoredDefinition)


def apply_definitions(
    definitions: Sequence[Built | Mapping[str, Json]], project: ProjectFiles | None = None
) -> Call[Page[Applied]]:
    whose = {"project": project.model_dump(mode="json")} if project else {}
    return Call("PUT", "/v1/definitions", Page[Applied], body={"definitions": documents_of(definitions), **whose})
