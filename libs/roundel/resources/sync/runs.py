# Generated from libs/roundel/resources/runs.py by `make format`. Do not edit.
"""`client.runs`, and the `Run` that its methods return."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from time import monotonic, sleep
from typing import Any, Generic, Literal
from urllib.parse import quote

from pydantic import RootModel, ValidationError
from typing_extensions import TypeForm

from roundel import review_handlers
from roundel.calls import (
    LONGEST_WAIT_SECONDS,
    ApiCall,
    DownloadCall,
    ExactNumbersCall,
    IdempotentCall,
    UploadCall,
    idempotency_header,
    path,
    without_none,
)
from roundel.definitions import UNTYPED, Built, In, Out, Typed, documents_of
from roundel.errors import ApiError, OutputMismatch, RunFailed, Unreachable
from roundel.event_follower import RECONNECT_SECONDS, EventFollower
from roundel.resources.options import RunFilters, filter_query
from roundel.resources.sync.reviews import ReviewsResource
from roundel.resources.sync.transport import Transport
from roundel.typed_values import describe_mismatch, from_json_value, to_json_value
from roundel_contracts.base import Json
from roundel_contracts.conversation import Delta
from roundel_contracts.history import Erasure, Verification
from roundel_contracts.records import CloudEvent
from roundel_contracts.views import AT_REST, ENDED, Frame, MessageView, Page, RunSummary, RunView

_REVIEW_POLL_SECONDS = 0.5


class _ImportCall(UploadCall[RunView]):
    repeatable = True


class Run(RunView, Generic[Out]):
    """A run as it was when it was fetched, with methods to follow and control it."""

    _transport: Transport
    _runs: "RunsResource"
    _output_type: Any = Any

    def events(self, after: int = 0) -> Iterator[CloudEvent]:
        """Follow the run's events, stored and then live, until it ends. Reconnects with no gap and no repeat."""
        return self._transport.follow(EventFollower(path("runs", self.id, "/events"), after, ends=True))

    def stream(self, after: int = 0) -> Iterator[CloudEvent | Delta]:
        """Follow the run's events, with a `Delta` between them for each piece of an answer as it is written."""
        return self._transport.follow(EventFollower(path("runs", self.id, "/events"), after, ends=True, deltas=True))

    def prompt(self, seq: int) -> dict[str, Json]:
        """Fetch exactly what was sent to the model for the `model.requested` event at `seq`."""
        call = ApiCall("GET", path("runs", self.id, f"/prompts/{seq:d}"), RootModel[dict[str, Json]])
        return self._transport.send(call).root

    def timeline(self, *, step: str | None = None, type: str | None = None) -> Iterator[Frame]:
        """List the run's events as readable frames, perhaps of one `step` or of one `type`."""
        query = {"step": step, "type": type, "limit": 5000}
        return self._transport.pages(ApiCall("GET", path("runs", self.id, "/timeline"), Page[Frame], query))

    def wait(self, timeout: float | None = None) -> "Run[Out]":
        """Return the run once it has ended, is paused or waits for a person. Raises `TimeoutError`."""
        return self._runs._bind(self._wait_until_at_rest(timeout), self._output_type)

    def result(self, timeout: float | None = None) -> Out:
        """Wait until the run has ended, also through its reviews, and return its output.

        Raises `RunFailed`, `TimeoutError`, or `OutputMismatch` if the output does not fit the run's type.
        """
        deadline = None if timeout is None else monotonic() + timeout
        exact = self._output_type is not Any
        while (run := self._wait_until_at_rest(deadline and deadline - monotonic(), exact)).status not in ENDED:
            if deadline and monotonic() >= deadline:
                raise TimeoutError(f"The run {self.id} still waits for a person.")
            sleep(_REVIEW_POLL_SECONDS)
        if run.status != "succeeded":
            raise RunFailed(run)
        output: Out = _typed_output(run, self._output_type)
        return output

    def _wait_until_at_rest(self, timeout: float | None, exact: bool = False) -> RunView:
        deadline = None if timeout is None else monotonic() + timeout
        while True:
            left = LONGEST_WAIT_SECONDS if deadline is None else max(0, deadline - monotonic())
            query = {"wait": min(left, LONGEST_WAIT_SECONDS)}
            call = (ExactNumbersCall if exact else ApiCall)("GET", path("runs", self.id), RunView, query)
            view = self._transport.send(call, retry_seconds=min(left, RECONNECT_SECONDS))
            if view.status in AT_REST:
                return view
            if not left:
                raise TimeoutError(f"The run {self.id} is still {view.status}.")

    def handle(self, handler: review_handlers.Handler) -> None:
        """Pass each of the run's reviews to `handler`, until the run ends. See `client.reviews.handle`."""
        self._runs._reviews.handle(handler, run=self.id)

    def cancel(self) -> "Run[Out]":
        """Cancel the run. It stays `running` until its open writes are accounted for."""
        try:
            return self._run_from(IdempotentCall("POST", path("runs", self.id, "/cancel"), RunView))
        except ApiError as error:
            # An earlier attempt, whose response was lost, may be what ended the run.
            if error.code == "run_ended" and error.repeated and (run := self._fetch()).status == "cancelled":
                return run
            raise

    def pause(self) -> "Run[Out]":
        """Pause the run. It stays `running` until its open calls end."""
        return self._pause_or_resume("/pause")

    def resume(self) -> "Run[Out]":
        """Let a paused run go on."""
        return self._pause_or_resume("/resume")

    def _pause_or_resume(self, route: str) -> "Run[Out]":
        """Retry only while the log shows no new pause or resumption, since a retry could undo somebody else's."""
        before, retries = self._count_pauses_and_resumptions(), self._transport._retry_window()
        while True:
            try:
                return self._run_from(ApiCall("POST", path("runs", self.id, route), RunView))
            except (Unreachable, ApiError) as error:
                sleep(retries.delay_after(error))
            if self._count_pauses_and_resumptions() != before:
                return self._fetch()

    def _count_pauses_and_resumptions(self) -> int:
        return sum([1 for _ in self.timeline(type="run.paused,run.resumed")])

    def _fetch(self) -> "Run[Out]":
        return self._run_from(ApiCall("GET", path("runs", self.id), RunView))

    def _run_from(self, call: ApiCall[RunView]) -> "Run[Out]":
        return self._runs._bind(self._transport.send(call), self._output_type)

    def send(
        self, content: Json, *, priority: int = 5, step: str | None = None, cancellable: bool = True
    ) -> MessageView:
        """Send the run a steering message, which an agent reads before it next asks its model."""
        body = {"content": content, "priority": priority, "step": step, "cancellable": cancellable}
        return self._transport.send(
            ApiCall("POST", path("runs", self.id, "/messages"), MessageView, body=body, headers=idempotency_header())
        )

    def fork(
        self,
        at: int,
        *,
        input: Json = None,
        message: Json = None,
        model: str | None = None,
        definitions: Sequence[Built | Mapping[str, Json]] = (),
        latest: bool = False,
        tool_result: Json = None,
        repeat_writes: bool = False,
        metadata: Mapping[str, Json] | None = None,
        idempotency_key: str | None = None,
    ) -> "Run[Out]":
        """Start a new run from this run's state after the event `at`. The fork repeats no write unasked."""
        body = without_none(
            at=at, uses=documents_of(definitions), input=input, message=message, model=model, latest=latest,
            tool_result=tool_result, repeat_writes=repeat_writes, metadata=metadata,
        )  # fmt: skip
        headers = idempotency_header(idempotency_key)
        return self._run_from(ApiCall("POST", path("runs", self.id, "/fork"), RunView, body=body, headers=headers))

    def retry(self, *, latest: bool = False, model: str | None = None) -> "Run[Out]":
        """Go on from where this failed or cancelled run stopped, in a new run. Asked again, it gives that same run."""
        body = {"latest": latest, "model": model}
        return self._run_from(IdempotentCall("POST", path("runs", self.id, "/retry"), RunView, body=body))

    def verify(self, head: str | None = None) -> Verification:
        """Check the run's hash chain, and that the chain passes through a `head` that you kept elsewhere."""
        return self._transport.send(ApiCall("GET", path("runs", self.id, "/verify"), Verification, {"head": head}))

    def export(self) -> bytes:
        """Export the run as JSON Lines."""
        return (self._transport.send(DownloadCall("GET", path("runs", self.id, "/export"), RootModel[bytes]))).root

    def erase(self) -> Erasure:
        """Erase the run's payloads for good."""
        return self._transport.send(ApiCall("DELETE", path("runs", self.id), Erasure))

    def withdraw(self, message: str) -> MessageView:
        """Take a steering message back, by its id, if no agent has read it."""
        where = path("runs", self.id, f"/messages/{quote(message, safe='')}")
        return self._transport.send(ApiCall("DELETE", where, MessageView))


class RunsResource:
    _run_class: type[Run] = Run

    def __init__(self, transport: Transport, reviews: ReviewsResource) -> None:
        self._transport = transport
        self._reviews = reviews

    def _bind(self, view: RunView, output_type: Any = Any) -> "Run[Any]":
        run = self._run_class.model_construct(**dict(view))
        run._transport, run._runs, run._output_type = self._transport, self, output_type
        return run

    def start(
        self,
        target: Typed[In, Out] | str | Mapping[str, Json],
        input: In | None = None,
        *,
        output: TypeForm[Out] = UNTYPED,
        version: int | None = None,
        thread: str | None = None,
        on_busy: Literal["queue", "reject", "steer"] | None = None,
        budget: Mapping[str, Json] | None = None,
        breakpoints: bool | Sequence[str] | Mapping[str, Json] | None = None,
        metadata: Mapping[str, Json] | None = None,
        idempotency_key: str | None = None,
    ) -> "Run[Out]":
        """Start a workflow, a stored definition by name, or an `Agent`, a `Team` or a mapping for this run alone.

        `output` is the type of its `result()`, for a target that does not know its own.
        `version` is that of a stored definition, in place of its latest.
        """
        output_type = output or (target.output_type if isinstance(target, Typed) else Any)
        if isinstance(target, Typed) and not isinstance(target, Built):
            target = target.name
        documents = [] if isinstance(target, str) else documents_of([target])
        what = {"definition": documents[0], "uses": documents[1:]} if documents else {"target": target}
        options = without_none(
            version=version, thread=thread, on_busy=on_busy, budget=budget, breakpoints=breakpoints, metadata=metadata
        )
        body = {**what, "input": to_json_value(input), **options}
        call = ApiCall("POST", "/v1/runs", RunView, body=body, headers=idempotency_header(idempotency_key))
        return self._bind(self._transport.send(call), output_type)

    def import_(self, export: bytes) -> Run:
        """Import an exported run that has ended."""
        call = _ImportCall("POST", "/v1/runs/import", RunView, body=export, content_type="application/jsonl")
        return self._bind(self._transport.send(call))

    def get(self, id: str, *, at: int | None = None, output: TypeForm[Out] = UNTYPED) -> "Run[Out]":
        """Fetch a run as it is now, or as it was after the event `at`. `output` is the type of its `result()`."""
        return self._bind(self._transport.send(ApiCall("GET", path("runs", id), RunView, {"at": at})), output or Any)

    def list(
        self,
        *,
        status: str | None = None,
        target: str | None = None,
        thread: str | None = None,
        q: str | None = None,
        metadata: Mapping[str, str | float | bool | None] | None = None,
        error: str | None = None,
        started_by: str | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
    ) -> Iterator[RunSummary]:
        """List runs, newest first. `q` is words of the input, output or error; `error` is a glob of codes."""
        filters = RunFilters(
            status=status, target=target, thread=thread, q=q, metadata=metadata, error=error, started_by=started_by,
            since=since, until=until,
        )  # fmt: skip
        return self._transport.pages(ApiCall("GET", "/v1/runs", Page[RunSummary], filter_query(filters)))


def _typed_output(run: RunView, type: Any) -> Any:
    if type is Any:
        return run.output
    if run.erased:
        raise OutputMismatch(run, "It has been erased.")
    try:
        return from_json_value(type, run.output)
    except ValidationError as error:
        raise OutputMismatch(run, describe_mismatch(error)) from error
