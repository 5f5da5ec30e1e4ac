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
    """Declare one as `class GetReview(Request[Review], name="review.get")`: the service, then the verb."""

    NAME: ClassVar[str]

    def __init_subclass__(cls, name: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if name is not None:
            cls.NAME = name
            REQUESTS[name] = cls

    @property
    def address(self) -> str:
        """Who listens for it."""
        return self.NAME.partition(".")[0]

    @classmethod
    @cache
    def reply_model(cls) -> type[R]:
        model: type[R] = cls.__bases__[0].__pydantic_generic_metadata__["args"][0]  # type: ignore[attr-defined]
        return model


class RunCommand(Request[R], Generic[R]):
    """Goes to the orchestrator that holds the run's shard."""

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
    """Left out when `run` began earlier: the request was a repeat, or it steered that run."""


class StartRun(RunCommand[Started], name="run.start"):
    """Start a run under this id."""

    caller: Caller
    new: NewRun
    idempotency_key: str | None = None
    any_body: bool = False
    """True if the key alone makes a repeat, as for a provider's redelivery, whose body may differ."""
    history: tuple[Turn, ...] | None = None
    follows: tuple[str, ...] = ()
    """Both as in `run.started`."""
    continues: str | None = None
    """A run that may have stored most of `history` already."""


class RunAwaited(Contract):
    view: RunView | None = None
    """Of a run that has ended."""
    running: bool = False
    """True if the time has run out. With neither field, read the run from the log."""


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
    """From an orchestrator that gave the run's shard away during the call."""

    epoch: int
    outcome: ModelCompleted | ModelFailed


class ApplyVerdict(RunCommand[Done], name="run.apply_verdict"):
    """How a review was decided. `changed` is false if the run had no use for it."""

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
    """Store all of these, or none."""

    caller: Caller
    documents: tuple[dict[str, Json], ...]
    project: ProjectFiles | None = None
    """The project that they are from. The triggers that have lost their files in it are retired in the same commit."""
    adopted: tuple[str, ...] = ()
    """The names of workflows that count as the project's, whatever their origin says."""
    keep_edits: bool = False
    """Leave a definition that has been edited as it is, if its document is what its file stored last."""
    keep_deletions: bool = False
    """The same, for one that has been deleted."""


class ValidateDefinitions(Request[Validation], name="orchestrator.validate_definitions"):
    """Check them as if to store them."""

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
    """Those of users, which the default pool evaluates."""


class ListTools(Request[ToolListing], name="tools.list"):
    """The tools of all pools, and the users' strategies."""


class ListGrants(Request[Page[Grant]], PageRequest, name="tools.list_grants"):
    """Grants, oldest first."""

    all: bool = False
    """Also those that have expired or are revoked."""


class RevokeGrant(Request[Grant], name="tools.revoke_grant"):
    """End a grant."""

    caller: Caller
    id: str


class FindPool(Request[Done], name="tools.find_pool"):
    """Answered if the pool has a worker."""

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
    """Its workers have the tool's `reconcile` hook. Null for any worker, at the address `tools`."""

    @property
    def address(self) -> str:
        return address_of(self.pool) if self.pool else super().address


class ListReviews(Request[Page[Review]], PageRequest, name="review.list"):
    """Reviews, oldest first."""

    status: ReviewStatus | None = None
    run: str | None = None
    voter: Caller | None = None
    """Only the pending ones that wait for a vote which this person could give."""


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
    """Told to every worker, in case it is executing one of these effects."""

    effects: tuple[str, ...]


class Published(Contract):
    """Told to the relay: JetStream confirmed these ranges of positions."""

    ranges: tuple[tuple[int, int], ...] = Field(description="First and last, inclusive.")
