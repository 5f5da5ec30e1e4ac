"""Agents and teams, as data."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Literal, TypeAlias

from pydantic import Field, field_validator

from roundel_contracts.agent_options import Compression
from roundel_contracts.base import Authored, Json, Name, Seconds, seldom
from roundel_contracts.breakpoints import Breakpoints
from roundel_contracts.budgets import Budget
from roundel_contracts.policies import Policy
from roundel_contracts.problems import Path

MAX_MEMBERS = 1000

StepKind: TypeAlias = Literal["agent", "tool", "team", "review"]


class StepOptions(Authored):
    """What any agent, team or member may say about failing and spending."""

    on_error: Literal["stop", "continue"] | None = None
    """Whether a team goes on after this fails. A team's own value is the default of its members."""
    retries: Annotated[int, Field(ge=0, le=100, strict=True)] | None = None
    """How many more attempts a failure gets. Work that finished is not done again."""
    timeout_seconds: Seconds | None = None
    """How long one attempt may take."""
    budget: Budget | None = seldom(None)
    """For all its attempts, and all inside it. The run's own budget holds as well."""
    breakpoints: Breakpoints | None = seldom(None)


class Member(StepOptions):
    """One of `agent`, `tool`, `team`, `strategy` or `review`, as a step of a team."""

    id: Name | None = None
    """Names the step, in paths and references. By default, the name of what it runs."""
    agent: Name | None = None
    tool: Name | None = None
    team: Name | None = None
    strategy: Name | None = None
    """With `members`, a team written in place."""
    review: str | None = None
    """What a person is asked."""
    policy: Policy | None = seldom(None)
    """Who must decide its `review`."""
    input: Json = None
    """Replaces the team's input and the earlier outputs. May hold references."""
    args: dict[str, Json] | None = None
    """A tool's arguments. May hold references."""
    members: Annotated[tuple["Member", ...], Field(min_length=1, max_length=MAX_MEMBERS)] | None = None

    @property
    def kind(self) -> StepKind:
        return "agent" if self.agent else "tool" if self.tool else "review" if self.review else "team"

    @property
    def name(self) -> str:
        return self.agent or self.tool or self.team or self.strategy or "review"


class Agent(StepOptions):
    """A model with a prompt and tools."""

    kind: Literal["agent"] = "agent"
    name: Name
    description: str = ""
    prompt: str = ""
    """The system prompt: in a Markdown file, the text below the front matter."""
    style: str = seldom("")
    boundaries: str = seldom("")
    tool_guidance: str = seldom("")
    """These three follow the prompt, each under its own heading."""
    tools: tuple[str, ...] = ()
    """A list, names with commas between them, or globs: "*" for all."""
    agents: tuple[Name, ...] = seldom(())
    """Those that its `task` tool may start. By default, all of the workspace's."""
    model: str = "default"
    """A model's name, a tier or an ability; or `inherit`, for that of the agent that started it."""
    max_iterations: Annotated[int, Field(ge=1, le=100_000, strict=True)] = 50
    output_schema: dict[str, Json] | None = Field(default=None, exclude_if=lambda schema: schema is None)
    """A JSON Schema. With it, the agent's output is the value that it answers with, and not its text."""
    compression: Compression | None = seldom(None)
    reminders: dict[Name, bool | dict[str, float]] = seldom({})
    """By rule: false, true, or its settings."""
    color: str = seldom("")

    @field_validator("tools", "agents", mode="before", json_schema_input_type=tuple[str, ...] | str | None)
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
        return any(fnmatchcase(name, each) if "*" in each else name == each for each in self.tools)


class Team(StepOptions):
    """A strategy over members."""

    kind: Literal["team"] = "team"
    name: Name
    description: str = ""
    strategy: Name
    members: Annotated[tuple[Member, ...], Field(min_length=1, max_length=MAX_MEMBERS)]


Definition: TypeAlias = Annotated[Agent | Team, Field(discriminator="kind")]


def model_of(document: Json) -> type[Agent] | type[Team]:
    """What a document means to be. `kind` may be left out where the keys show it."""
    keys = document if isinstance(document, dict) else {}
    is_team = keys["kind"] == "team" if "kind" in keys else "strategy" in keys or "members" in keys
    return Team if is_team else Agent


def member_ids(members: Sequence[Member]) -> list[str]:
    """Each member's id. Those that have none and share a name become `name`, `name-2` and so on."""
    taken = {member.id for member in members}
    counts: dict[str, int] = {}
    ids = []
    for member in members:
        chosen = member.id
        while chosen is None:
            count = counts[member.name] = counts.get(member.name, 0) + 1
            candidate = member.name if count == 1 else f"{member.name}-{count}"
            chosen = None if candidate in taken else candidate
        taken.add(chosen)
        ids.append(chosen)
    return ids


def walk(holder: Agent | Team | Member, path: Path = ()) -> Iterator[tuple[Path, Member]]:
    """Every member written in a definition, however deep, with its place."""
    for index, member in enumerate(() if isinstance(holder, Agent) else holder.members or ()):
        yield (*path, "members", index), member
        yield from walk(member, (*path, "members", index))
