"""The requests to the workers that run Python workflows and strategies. Each may be sent any number of times."""

from roundel_contracts.activations import (
    Continuation,
    ContinuationResult,
    WorkflowDecision,
    WorkflowHistory,
    WorkflowStepRef,
)
from roundel_contracts.base import Contract, Json
from roundel_contracts.pools import DEFAULT_POOL, address_of
from roundel_contracts.redaction import Redaction
from roundel_contracts.requests import Request


class ActivationReply(Contract):
    worker: str
    """The worker that now has the coroutine."""
    decision: WorkflowDecision | None = None
    """The code's decision, or None if the worker needs the whole history or is still busy."""
    busy: bool = False
    continued: ContinuationResult | None = None


class ActivateWorkflow(Request[ActivationReply], name="tools.activate"):
    """Bring a workflow's code up to date, and have it say what it does next; or run one of its `ctx.step` functions."""

    LONG_FIELDS = ("history",)

    pool: str
    worker: str | None = None
    key: str
    """The coroutine's key: the run, the step, its attempt and the log's epoch."""
    request_seq: int
    workspace: str
    run: str
    history: WorkflowHistory
    function: int | None = None
    """The number of the step whose function is to run."""
    continuation: Continuation | None = None

    @property
    def address(self) -> str:
        return worker_address(self.worker) if self.worker else address_of(self.pool)


class AskFrameworkModel(Request[ActivationReply], name="tools.ask_own_model"):
    """Have a `durable` agent's model object make a request. The decision's `output` is an `OwnAnswer`."""

    pool: str
    worker: str | None = None
    in_code: WorkflowStepRef
    request_seq: int
    workspace: str
    run: str
    step: str
    max_output_tokens: int | None = None
    """The limit that the budgets set on its answer."""
    redact: Redaction = Redaction()
    continuation: Continuation | None = None

    @property
    def key(self) -> str:
        return self.in_code.key

    @property
    def effect(self) -> str:
        """The request's name in a `CallsCancelled`."""
        return f"{self.key} {self.request_seq}"

    @property
    def address(self) -> str:
        return worker_address(self.worker) if self.worker else address_of(self.pool)


class StrategyEvaluated(Contract):
    worker: str
    decision: Json = None
    """The strategy's `assignments` and `result`. None if that worker is still at work, and is to be asked again."""


class EvaluateStrategy(Request[StrategyEvaluated], name="tools.evaluate_strategy"):
    """Have a worker of the default pool call a user's strategy, which says what its team does next."""

    worker: str | None = None
    key: str
    """The run and the log's epoch."""
    request_seq: int
    strategy: str
    version: int
    activation: Json
    """The team, its task and its finished steps."""

    @property
    def address(self) -> str:
        return worker_address(self.worker) if self.worker else address_of(DEFAULT_POOL)


class CallFound(Contract):
    in_hand: bool


class FindCall(Request[CallFound], name="tools.find_call"):
    """Whether a workflow's worker is still at a tool call that it was handed. If not, the call is put in the queue."""

    worker: str
    effect: str
    request_seq: int

    @property
    def address(self) -> str:
        return worker_address(self.worker)


class CodeVersion(Contract):
    code: str


class GetCodeVersion(Request[CodeVersion], name="tools.code_version"):
    """The version of the project's code that one of a pool's workers has."""

    pool: str

    @property
    def address(self) -> str:
        return address_of(self.pool)


def worker_address(worker: str) -> str:
    return f"worker-{worker}"
