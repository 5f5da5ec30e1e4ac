"""Every subject in use. Each token is a validated name or an id that Roundel made."""

EVENTS = "roundel.events"
WORK = "roundel.work"

PUBLISHED = "roundel.signals.published"
MODEL_SLOTS = "roundel.signals.model-slots"
RUNS_DUE = "roundel.signals.runs-due"
CALLS_CANCELLED = "roundel.signals.calls-cancelled"


def events(workspace: str = "*", stream: str = "*", type: str = ">") -> str:
    return f"{EVENTS}.{workspace}.{stream}.{type}"


def requests(address: str, name: str = ">") -> str:
    return f"roundel.requests.{address}.{name}"


def work(queue: str, key: str = "*") -> str:
    return f"{WORK}.{queue}.{key}"


def work_key(workspace: str, run: str, seq: int, epoch: int) -> str:
    return f"{workspace}~{run}~{seq}-{epoch}"


def owners_of_work(subject: str) -> tuple[str, str]:
    """The workspace and the run of a job."""
    workspace, _, rest = subject.rpartition(".")[2].partition("~")
    return workspace, rest.partition("~")[0]


def backlog(queue: str) -> str:
    """The core NATS subject on which a worker announces its waiting jobs. A worker with room replies."""
    return f"roundel.signals.work.{queue}.backlog"


def handed_work(queue: str, worker: str, key: str = "*") -> str:
    """The core NATS subject of jobs that bypass the queue and go to one worker."""
    return f"roundel.signals.work.{queue}.{worker}.{key}"


def tool_answers(address: str) -> str:
    """The core NATS subject of batches of answers for one orchestrator."""
    return f"roundel.signals.tool-answers.{address}"


def model_call(run: str, request_seq: int) -> str:
    """The subject answered by an orchestrator that is still making this call for a shard that it handed over."""
    return f"roundel.signals.model-call.{run}.{request_seq}"


def deltas(workspace: str, run: str) -> str:
    """The core NATS subject of a run's streamed text, which is never stored."""
    return f"roundel.deltas.{workspace}.{run}"


def deltas_wanted(run: str = "*") -> str:
    """The subject that asks whoever makes the run's model calls to resend their text so far."""
    return f"roundel.signals.deltas-wanted.{run}"
