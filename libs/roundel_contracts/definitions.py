"""Agents, skills, teams and workflows, as data."""

from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import ConfigDict, Field, StrictBool, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from roundel_contracts.agent_options import Compression
from roundel_contracts.base import Json, Name, Seconds, StrictContract, omit_empty, with_hint
from roundel_contracts.breakpoints import Breakpoints
from roundel_contracts.budgets import Budget
from roundel_contracts.concurrency import ConcurrencyLimit
from roundel_contracts.gates import Gate
from roundel_contracts.policies import Policy
from roundel_contracts.recall import MaybeRecall
from roundel_contracts.signals import SignalName

MAX_MEMBERS = 1000
MAX_NODES = 200
PYTHON = "python-workflow"
"""The `strategy` of a Python workflow. It is no valid function name, so no user's strategy can clash with it."""
PLUGIN_PATTERN = with_hint(r"^[a-z0-9_-]{2,64}$", "Use 2 to 64 small letters, digits, '_' and '-'.")
_EVENT_PATTERN = with_hint(
    r"^[a-z_.*]{1,100}$", "Give one type of event, such as run.failed, or a glob, such as review.*"
)

StepKind: TypeAlias = Literal["agent", "skill", "tool", "plugin", "team", "review", "sleep", "wait", "function"]
Condition: TypeAlias = dict[str, Json] | str
"""A mapping of paths to expected values, or a sentence for a model to judge."""
RoleName: TypeAlias = Literal["researcher", "planner", "executor", "reviewer", "release", "synthesizer"]

_Count = Annotated[int, Field(ge=1, le=MAX_MEMBERS, strict=True)]


def _unless_none() -> Any:
    return Field(default=None, exclude_if=lambda value: value is None)


class StepOptions(StrictContract):
    """The options on failures and spending that every agent, team and member accepts."""

    on_error: Literal["stop", "continue"] | None = omit_empty(None)
    """Whether the team continues when this step fails. A team's value is the default for its members."""
    retries: Annotated[int, Field(ge=0, le=100, strict=True)] | None = _unless_none()
    """How many times a failed step is retried. Finished work is not repeated."""
    timeout_seconds: Seconds | None = omit_empty(None)
    """The timeout of one attempt."""
    budget: Budget | None = omit_empty(None)
    """The budget for all of the step's attempts and inner steps. The run's budget also applies."""
    breakpoints: Breakpoints | None = omit_empty(None)
    gates: tuple[Gate, ...] = omit_empty(())
    """Quality gates on the step's output, or on its members' outputs if it has a `strategy`."""
    repeat_writes: Annotated[bool, Field(strict=True)] = omit_empty(False)
    """If true, identical writes inside the step are intended, and a member that takes over may write too."""
    compensate: Annotated[bool, Field(strict=True)] = omit_empty(False)
    """If true, a team that fails or is stopped undoes its writes in reverse order."""


class Case(StrictContract):
    when: Condition
    then: "Member"


class TeamOptions(StepOptions):
    """The options of a team. Each strategy accepts some of them."""

    model_config = ConfigDict(serialize_by_alias=True)

    members: Annotated[tuple["Member", ...], Field(max_length=MAX_MEMBERS)] = omit_empty(())
    when: Condition | None = _unless_none()
    then: "Member | None" = omit_empty(None)
    otherwise: "Member | None" = Field(default=None, alias="else", exclude_if=lambda value: value is None)
    cases: Annotated[tuple[Case, ...], Field(max_length=MAX_MEMBERS)] = omit_empty(())
    default: "Member | None" = omit_empty(None)
    roles: dict[RoleName, "Member"] = omit_empty({})
    max_retries: Annotated[int, Field(ge=0, le=100, strict=True)] | None = _unless_none()
    """How often a pipeline may redo its plan, and its work. By default 2."""
    tools: tuple[str, ...] | None = _unless_none()
    workflows: tuple[Name, ...] | None = _unless_none()
    """The workflows that a pipeline's plan may call. Like `tools`, it defaults to what its members may call."""
    rounds: Annotated[int, Field(ge=1, le=100, strict=True)] | None = omit_empty(None)
    """The number of rounds in a debate. By default 3."""
    confidence: Annotated[float, Field(ge=0, le=1, strict=True)] | None = _unless_none()
    """The confidence at which a junior's answer is accepted. By default 0.7."""
    gather: _Count | None = omit_empty(None)
    """How many members work in the first of two phases. By default, all but the last."""
    options: dict[str, Json] = omit_empty({})
    """Options for a custom strategy."""


class Member(TeamOptions):
    """A team's member: an `agent`, `skill`, `tool`, `team`, `workflow`, `strategy`, `plugin`, `review`, `sleep` or
    `wait`.
    """

    id: Name | None = omit_empty(None)
    """The step's name in paths and references. By default, the name of what it runs."""
    agent: Name | None = omit_empty(None)
    skill: Name | None = omit_empty(None)
    tool: Name | None = omit_empty(None)
    team: Name | None = omit_empty(None)
    workflow: Name | None = omit_empty(None)
    strategy: Name | None = omit_empty(None)
    """The strategy of an inline team."""
    plugin: Annotated[str, Field(pattern=PLUGIN_PATTERN)] | None = omit_empty(None)
    action: Name | None = omit_empty(None)
    """The action of `plugin` to call."""
    review: Annotated[str, Field(min_length=1)] | None = omit_empty(None)
    """The question to ask a person."""
    policy: Policy | None = omit_empty(None)
    """The policy that says who must decide the `review`."""
    sleep: Seconds | Annotated[str, Field(min_length=1)] | None = omit_empty(None)
    """The seconds to sleep, or the time to sleep until. May be a reference."""
    wait: SignalName | None = omit_empty(None)
    """The name of the signal to wait for. The signal's data becomes the step's output."""
    key: str | Annotated[int, Field(strict=True)] | None = _unless_none()
    """The key of the awaited signal, which may hold references. Without one, only signals sent to this run match."""
    function: SkipJsonSchema[Name | None] = omit_empty(None)
    """The function of a Python workflow's `ctx.step`. Definitions cannot set it."""
    input: Json = _unless_none()
    """The member's input, instead of the team's input and the earlier outputs. May hold references."""
    args: dict[str, Json] | None = _unless_none()
    """A tool's or an action's arguments. May hold references."""
    for_each: str | list[Json] | None = _unless_none()
    """A list, or a reference to one. The member runs once for each `${item}`."""
    concurrency: _Count | None = omit_empty(None)
    """How many `for_each` items run concurrently. By default 50."""
    max_failures: Annotated[int, Field(ge=0, strict=True)] | None = _unless_none()
    """How many items may fail. After more, no further item starts and the member fails. By default 0."""

    @property
    def kind(self) -> StepKind:
        kinds: tuple[StepKind, ...] = ("agent", "skill", "tool", "plugin", "review", "sleep", "wait", "function")
        return next((kind for kind in kinds if getattr(self, kind)), "team")

    @property
    def definition(self) -> str | None:
        return self.agent or self.skill or self.team or self.workflow

    @property
    def called(self) -> str | None:
        """The name of the tool or the plugin's action that the member calls."""
        return f"{self.plugin}.{self.action}" if self.plugin else self.tool

    @property
    def name(self) -> str:
        return self.definition or self.tool or self.action or self.strategy or self.function or self.kind


class Agent(StepOptions):
    """A model with a prompt and tools."""

    kind: Literal["agent"] = "agent"
    name: Name
    description: str = ""
    role: str = omit_empty("")
    """The role that the model is told it has."""
    capabilities: tuple[str, ...] = omit_empty(())
    """The agent's areas of skill. An agent with any is a template, which the composer may put in a team."""
    prompt: str = ""
    """The system prompt: in a Markdown file, the text below the front matter."""
    style: str = omit_empty("")
    boundaries: str = omit_empty("")
    tool_guidance: str = omit_empty("")
    """Advice on using the tools. Like `style` and `boundaries`, it follows the prompt under its own heading."""
    tools: tuple[str, ...] = ()
    """The tools that the agent may call: names or globs, as a list or separated by commas. "*" means all."""
    agents: tuple[Name, ...] = omit_empty(())
    """The sub-agents that the `task` tool may start. By default, all of the workspace's agents."""
    model: str = "default"
    """A model's name, a tier or an ability. `inherit` means the model of the parent agent."""
    max_iterations: Annotated[int, Field(ge=1, le=100_000, strict=True)] = 50
    input_schema: dict[str, Json] | None = _unless_none()
    """The JSON Schema of the input. Any other input is refused before the run starts."""
    output_schema: dict[str, Json] | None = _unless_none()
    """The JSON Schema of the answer. With one, the agent's output is the parsed value instead of text."""
    schema_retries: Annotated[int, Field(ge=0, le=100, strict=True)] | None = _unless_none()
    """How often the model may correct an answer that does not match the schema. By default 2."""
    calls_at_once: Annotated[int, Field(ge=1, le=100, strict=True)] | None = omit_empty(None)
    """How many of a turn's reads and sub-agents run concurrently. By default 10."""
    reviews_at_once: Annotated[int, Field(ge=1, le=1000, strict=True)] | None = omit_empty(None)
    """How many reviews may be pending in a run of this agent. By default 5."""
    concurrency_limit: ConcurrencyLimit | None = omit_empty(None)
    """The limit on concurrent runs of this agent."""
    memory: MaybeRecall = omit_empty(None)
    """True, or settings, to give the agent relevant documents, memories and graph nodes along with its task."""
    compression: Compression | None = omit_empty(None)
    reminders: dict[Name, bool | dict[str, float]] = omit_empty({})
    """The setting of each reminder rule: false, true, or its parameters."""
    color: str = omit_empty("")

    @field_validator(
        "tools", "agents", "capabilities", mode="before", json_schema_input_type=tuple[str, ...] | str | None
    )
    @classmethod
    def _split(cls, tools: Json) -> Json:
        if isinstance(tools, str):
            return [name.strip() for name in tools.split(",") if name.strip()]
        return () if tools is None else tools

    @field_validator("style", "boundaries", "tool_guidance", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _join(cls, text: Json) -> Json:
        is_list = isinstance(text, list) and all(isinstance(line, str) for line in text)
        return "\n".join(f"- {line}" for line in text) if is_list else text

    def has_tool(self, name: str) -> bool:
        """Whether the agent may call a tool. A name with a dot is a plugin's action, which no agent can call."""
        return "." not in name and any(fnmatchcase(name, it) if "*" in it else name == it for it in self.tools)


class Skill(Agent):
    """A prompt that is answered once, with no tools. It may hold `${input…}`."""

    kind: Literal["skill"] = "skill"  # type: ignore[assignment]


class Team(TeamOptions):
    """A strategy over members."""

    kind: Literal["team"] = "team"
    name: Name
    description: str = ""
    strategy: Name
    input_schema: dict[str, Json] | None = _unless_none()
    """The JSON Schema of the input. Any other input is refused before the run starts."""
    reviews_at_once: Annotated[int, Field(ge=1, le=1000, strict=True)] | None = omit_empty(None)
    """How many reviews may be pending in a run of this team. By default 5."""
    concurrency_limit: ConcurrencyLimit | None = omit_empty(None)
    """The limit on concurrent runs of this team."""


class Node(Member):
    """A node of a workflow's graph: a member, the trigger, a condition or an output."""

    id: Name
    type: Literal[
        "trigger",
        "agent",
        "skill",
        "tool",
        "plugin",
        "team",
        "workflow",
        "review",
        "sleep",
        "wait",
        "condition",
        "output",
    ]
    trigger: Literal["manual", "cron", "webhook", "event"] | None = omit_empty(None)
    """The kind of trigger, by default inferred from the other keys. Any workflow can also be started by hand."""
    cron: Annotated[str, Field(max_length=500)] | None = omit_empty(None)
    timezone: str | None = omit_empty(None)
    event: Annotated[str, Field(pattern=_EVENT_PATTERN)] | None = omit_empty(None)
    """A type of event, or a glob. The trigger's `when` narrows it."""
    value: Json = _unless_none()
    """An output node's value, which may hold references. By default, the node's input."""

    @model_validator(mode="before")
    @classmethod
    def _on_means_trigger(cls, node: Json) -> Json:
        if not isinstance(node, dict) or "trigger" in node:
            return node
        return {"trigger" if key == "on" else key: value for key, value in node.items()}

    @property
    def works(self) -> bool:
        return self.type not in ("trigger", "condition", "output")

    @property
    def started_by(self) -> str:
        return self.trigger or ("cron" if self.cron is not None else "manual" if self.event is None else "event")


class Edge(StrictContract):
    model_config = ConfigDict(serialize_by_alias=True)

    source: Name = Field(alias="from")
    to: Name
    when: StrictBool | Condition | None = _unless_none()
    """True or false, for how its source came out; or a condition of its own."""

    @field_validator("when", mode="before")
    @classmethod
    def _parse_boolean_words(cls, when: Json) -> Json:
        words = {"true": True, "yes": True, "false": False, "no": False}
        return words.get(when.lower(), when) if isinstance(when, str) else when


class Code(StrictContract):
    """The location of a Python workflow's function, which has the workflow's name."""

    file: str
    pool: Name = "default"
    output_schema: dict[str, Json] | None = _unless_none()
    names: tuple[str, ...] = omit_empty(())
    """The names that the source passes to `ctx.call` and `ctx.run`. They serve only to find a plugin's dependents."""


class Workflow(Team):
    """A graph of nodes; a chain of `steps`; or a Python function."""

    kind: Literal["workflow"] = "workflow"  # type: ignore[assignment]
    strategy: Literal["graph", "python-workflow"] = "graph"
    code: Code | None = omit_empty(None)
    nodes: Annotated[tuple[Node, ...], Field(max_length=MAX_NODES)] = omit_empty(())
    edges: Annotated[tuple[Edge, ...], Field(max_length=5 * MAX_NODES)] = omit_empty(())
    steps: Annotated[tuple[Member, ...], Field(max_length=MAX_MEMBERS)] = omit_empty(())
    max_nodes: _Count | None = omit_empty(None)
    """The most node visits in a graph that loops. By default 100."""


def code_of(definition: object) -> Code | None:
    return definition.code if isinstance(definition, Workflow) else None


def trigger_of(definition: Agent | Team) -> Node | None:
    nodes = definition.nodes if isinstance(definition, Workflow) else ()
    return next((node for node in nodes if node.type == "trigger"), None)


def starts_itself(definition: Agent | Team) -> bool:
    """True for a workflow with a cron, event or webhook trigger."""
    return (trigger := trigger_of(definition)) is not None and trigger.started_by != "manual"


Definition: TypeAlias = Annotated[Agent | Skill | Team | Workflow, Field(discriminator="kind")]
DefinitionKind: TypeAlias = Literal["agent", "skill", "team", "workflow"]

KINDS: dict[str, type[Agent] | type[Team]] = {"agent": Agent, "skill": Skill, "team": Team, "workflow": Workflow}


def document_of(definition: Agent | Team) -> dict[str, Json]:
    """A definition as its author would write it: with its kind, and without defaults."""
    return {"kind": definition.kind, **definition.to_value(exclude_defaults=True)}


def model_of(document: Json) -> type[Agent] | type[Team]:
    """The definition class for a document. Without `kind`, the other keys decide."""
    keys = document if isinstance(document, dict) else {}
    if "kind" in keys:
        return KINDS.get(str(keys["kind"]), Agent)
    if "nodes" in keys or "steps" in keys:
        return Workflow
    return Team if "strategy" in keys or "members" in keys else Agent


Case.model_rebuild()
TeamOptions.model_rebuild()
