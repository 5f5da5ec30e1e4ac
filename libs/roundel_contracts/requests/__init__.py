"""The commands and queries that services send each other over NATS, each with its reply.

Those on runs, definitions, tools and reviews are here, and the others in a module for each subject.
"""

from functools import cache
from typing import Any, ClassVar, Generic, TypeVar

from pydantic import Field

from roundel_contracts.access import Caller
from roundel_contracts.activations import ContinuationResult
from roundel_contracts.base import Contract, Json, omit_empty
from roundel_contracts.conversation import ToolSpec, Turn
from roundel_contracts.definitions import Definition
from roundel_contracts.events.run import ModelCompleted, ModelFailed
from roundel_contracts.grants import Grant
from roundel_contracts.ids import shard_of
from roundel_contracts.models import ModelView
from roundel_contracts.origins import ProjectFiles
from roundel_contracts.pools import address_of
from roundel_contracts.reviews import Ballot, Review, ReviewStatus, Verdict
from roundel_contracts.search import RunFilter, ThreadSummary
from roundel_contracts.tool_calls import Answer, CallTool
from roundel_contracts.views import (
    Applied,
    MessageView,
    NewMessage,
    NewRun,
    Page,
    RunStatus,
    RunSummary,
    RunView,
    StoredDefinition,
    StrategyView,
    Validation,
)

R = TypeVar("R", bound=Contract)

REQUESTS: dict[str, type["Request[Any]"]] = {}


class Request(Contract, Generic[R]):
    """A request between services. Declare one as `class GetReview(Request[Review], name="review.get")`."""

    NAME: ClassVar[str]

    def __init_subclass__(cls, name: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if name is not None:
            cls.NAME = name
            REQUESTS[name] = cls

    @property
    def address(self) -> str:
        """The NATS address that serves the request. By default, the service that its name begins with."""
        return self.NAME.partition(".")[0]

    @classmethod
    @cache
    def reply_model(cls) -> type[R]:
        model: type[R] = cls.__bases__[0].__pydantic_generic_metadata__["args"][0]  # type: ignore[attr-defined]
        return model


class RunCommand(Request[R], Generic[R]):
    """A request to the orchestrator that holds the run's shard."""

    run: str

    @property
    def address(self) -> str:
        return shard_address(shard_of(self.run))


def shard_address(shard: int) -> str:
    return f"shard-{shard}"


class Done(Contract):
    changed: bool = True


class Started(Contract):
    run: str
    view: RunView | None = None
    """The new run. Omitted if `run` existed already, because the request was a repeat or steered that run."""


class StartRun(RunCommand[Started], name="run.start"):
    """Start a run under this id."""

    caller: Caller
    new: NewRun
    idempotency_key: str | None = None
    any_body: bool = False
    """True if the key alone makes a repeat, as for a provider's redelivery, whose body may differ."""
    history: tuple[Turn, ...] | None = None
    follows: tuple[str, ...] = ()
    """Earlier runs of an identical request. This and `history` are recorded in `run.started`."""
    continues: str | None = None
    """A run that may have stored most of `history` already."""


class RunAwaited(Contract):
    view: RunView | None = None
    """The run, if it has ended."""
    running: bool = False
    """True if the wait timed out. If neither field is set, read the run from the log."""


class AwaitRun(RunCommand[RunAwaited], name="run.await"):
    """Wait for the end of a run that its orchestrator has in memory."""

    workspace: str
    seconds: float


class CancelRun(RunCommand[Done], name="run.cancel"):
    """Stop a run."""

    caller: Caller


class PauseRun(RunCommand[Done], name="run.pause"):
    """Pause a run, or resume it."""

    caller: Caller
    paused: bool


class SendMessage(RunCommand[MessageView], name="run.send_message"):
    """Steer a run."""

    caller: Caller
    id: str
    message: NewMessage


class WithdrawMessage(RunCommand[MessageView], name="run.withdraw_message"):
    """Take a message back."""

    caller: Caller
    id: str


class RecordToolAnswer(RunCommand[Done], name="run.record_tool_answer"):
    """A worker's answer to a `tool.requested`."""

    request_seq: int
    epoch: int
    answer: Answer
    continued: ContinuationResult | None = omit_empty(None)


class ToolAnswers(Contract):
    """A worker's answers to several calls of one orchestrator. It gets no reply, and may be lost."""

    answers: tuple[RecordToolAnswer, ...]


class RecordModelOutcome(RunCommand[Done], name="run.record_model_outcome"):
    """A model's answer, from an orchestrator that handed the run's shard over during the call."""

    epoch: int
    outcome: ModelCompleted | ModelFailed


class ApplyVerdict(RunCommand[Done], name="run.apply_verdict"):
    """Apply a review's decision. The reply's `changed` is false if the run no longer needed it."""

    epoch: int
    verdict: Verdict


class PageRequest(Contract):
    workspace: str
    limit: int = 100
    after: int | None = None


class ListRuns(Request[Page[RunSummary]], PageRequest, name="orchestrator.list_runs"):
    """Runs, newest first."""

    status: RunStatus | None = None
    target: str | None = None
    thread: str | None = None


class SearchRuns(Request[Page[RunSummary]], PageRequest, name="orchestrator.search_runs"):
    """The runs that a filter finds, newest first."""

    filter: RunFilter


class RunIds(Contract):
    ids: tuple[str, ...]


class CompleteRunId(Request[RunIds], name="orchestrator.complete_run_id"):
    """The runs whose ids end in these digits."""

    workspace: str
    digits: str


class ListThreads(Request[Page[ThreadSummary]], PageRequest, name="orchestrator.list_threads"):
    """Threads, the latest first."""

    target: str | None = None


class ListStrategies(Request[Page[StrategyView]], name="orchestrator.list_strategies"):
    """The built-in strategies, and the operator's."""


class ListModels(Request[Page[ModelView]], name="orchestrator.list_models"):
    """The configured models."""


class ApplyDefinitions(Request[Page[Applied]], name="orchestrator.apply_definitions"):
    """Store all of these definitions, or none."""

    caller: Caller
    documents: tuple[dict[str, Json], ...]
    project: ProjectFiles | None = None
    """The definitions' project. Its triggers that have lost their files are retired in the same commit."""
    adopted: tuple[str, ...] = ()
    """The names of workflows that count as the project's, whatever their origin says."""
    keep_edits: bool = False
    """If true, an edited definition is kept as long as its file is unchanged."""
    keep_deletions: bool = False
    """If true, a deleted definition stays deleted as long as its file is unchanged."""


class ValidateDefinitions(Request[Validation], name="orchestrator.validate_definitions"):
    """Validate definitions without storing them."""

    workspace: str
    documents: tuple[dict[str, Json], ...]


class DeleteDefinition(Request[Done], name="orchestrator.delete_definition"):
    """Delete a definition that no other uses."""

    caller: Caller
    name: str


class GetDefinition(Request[StoredDefinition], name="orchestrator.get_definition"):
    """A definition's latest version."""

    workspace: str
    name: str


class ListDefinitions(Request[Page[StoredDefinition]], name="orchestrator.list_definitions"):
    """The latest version of each definition, by name."""

    workspace: str
    limit: int = 100
    after: str = ""


class ListBuiltInDefinitions(Request[Page[Definition]], name="orchestrator.list_built_in_definitions"):
    """The definitions that come with Roundel, by name."""


class ListVersions(Request[Page[StoredDefinition]], PageRequest, name="orchestrator.list_versions"):
    """A definition's versions, oldest first."""

    name: str


class ToolListing(Page[ToolSpec]):
    strategies: tuple[StrategyView, ...] = ()
    """The custom strategies, which the default pool evaluates."""


class ListTools(Request[ToolListing], name="tools.list"):
    """The tools of all pools, and the users' strategies."""


class ListGrants(Request[Page[Grant]], PageRequest, name="tools.list_grants"):
    """Grants, oldest first."""

    all: bool = False
    """If true, expired and revoked grants are listed too."""


class RevokeGrant(Request[Grant], name="tools.revoke_grant"):
    """End a grant."""

    caller: Caller
    id: str


class FindPool(Request[Done], name="tools.find_pool"):
    """Check that a pool has a worker. Any of its workers replies."""

    pool: str

    @property
    def address(self) -> str:
        return address_of(self.pool)


class Revoked(Contract):
    answer: Answer | None = None
    """The call's one answer; null while a live worker is still executing it."""


class RevokeCall(Request[Revoked], name="tools.revoke"):
    """Keep a write from starting, or learn what became of it."""

    call: CallTool
    pool: str | None = None
    """The pool whose workers have the tool's `reconcile` hook. Null means any worker, at the address `tools`."""

    @property
    def address(self) -> str:
        return address_of(self.pool) if self.pool else super().address


class ListReviews(Request[Page[Review]], PageRequest, name="review.list"):
    """Reviews, oldest first."""

    status: ReviewStatus | None = None
    run: str | None = None
    voter: Caller | None = None
    """Limits the list to pending reviews that this person can vote on."""


class GetReview(Request[Review], name="review.get"):
    """One review."""

    workspace: str
    id: str


class DecideReview(Request[Review], name="review.decide"):
    """Cast a person's vote."""

    caller: Caller
    id: str
    ballot: Ballot
    idempotency_key: str | None = None


class CallsCancelled(Contract):
    """A broadcast to all workers to cancel these effects."""

    effects: tuple[str, ...]


class Published(Contract):
    """A report to the relay of the positions that JetStream has confirmed."""

    ranges: tuple[tuple[int, int], ...] = Field(description="First and last, inclusive.")
