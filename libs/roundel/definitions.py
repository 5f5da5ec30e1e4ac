"""Definitions as Python objects that know their types: agents and teams, with the keys that their files would have."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, Literal, TypeAlias, TypedDict, Unpack

from typing_extensions import TypeForm, TypeVar

from roundel.typed_values import schema_of
from roundel_contracts.base import Json

In = TypeVar("In", default=Any)
Out = TypeVar("Out", default=Any)

UNTYPED: Any = None
"""The default of a parameter that takes a type. With `| None` there, mypy would take no union or `Literal`."""

Member: TypeAlias = "Typed | Mapping[str, Json]"


class Typed(Generic[In, Out]):
    """A definition that knows the types of its input and output. It is stored, so it is started by its name."""

    name: str
    kind: str = "workflow"
    input_type: Any = Any
    output_type: Any = Any
    """The type that `result()` validates the run's output as."""

    def documents(self) -> list[dict[str, Json]]:
        """The documents that must be sent with a run. A stored definition needs none."""
        return []


class Built(Typed[In, Out]):
    """A definition that is written here, and sent with each run of it or stored by `definitions.apply`."""

    def __init__(self, document: dict[str, Json], input: Any = None, output: Any = None) -> None:
        self._document = document
        self.name = document["name"]
        self.kind = document["kind"]
        self.input_type = Any if input is None else input
        self.output_type = Any if output is None else output
        self._describe("input", self.input_type)

    def documents(self) -> list[dict[str, Json]]:
        """This definition's document, and then those of all that it contains, as `definitions.apply` takes them."""
        found: dict[str, Built] = {self.name: self}
        queue: list[Built] = [self]

        def named(held: Typed) -> str:
            if not isinstance(held, Built):
                return held.name
            if held.name not in found:
                queue.append(found.setdefault(held.name, held))
            elif found[held.name] is not held and found[held.name]._document != held._document:
                raise ValueError(f"Two different definitions are called {held.name!r}. Rename one.")
            return held.name

        def plain(value: Json, key: str = "") -> Json:
            if isinstance(value, Typed):
                is_name = key in ("agent", "agents", "team", "workflow", "workflows")
                return named(value) if is_name else {value.kind: named(value)}
            if isinstance(value, Mapping):
                return {name: plain(item, name) for name, item in value.items()}
            return [plain(item, key) for item in value] if isinstance(value, list | tuple) else value

        return [plain(built._document) for built in queue]

    def _describe(self, side: Literal["input", "output"], type: Any) -> None:
        if type is Any:
            return
        if self._document.get(f"{side}_schema") is not None:
            raise TypeError(f"{self.name} has both {side} and {side}_schema. Give one.")
        if isinstance(type, Mapping):
            raise TypeError(f"The {side} of {self.name} is a type. Give a JSON Schema as {side}_schema.")
        self._document[f"{side}_schema"] = schema_of(type)


class SharedKeys(TypedDict, total=False):
    """The keys that both agents and teams have."""

    description: str
    input_schema: Mapping[str, Json]
    on_error: Literal["stop", "continue"]
    retries: int
    timeout_seconds: float
    budget: Mapping[str, Json]
    breakpoints: bool | Sequence[str] | Mapping[str, Json]
    gates: Sequence[Json]
    repeat_writes: bool
    compensate: bool
    reviews_at_once: int
    concurrency_limit: Mapping[str, Json]


class AgentKeys(SharedKeys, total=False):
    """The keys of an agent's file."""

    role: str
    capabilities: str | Sequence[str]
    style: str | Sequence[str]
    boundaries: str | Sequence[str]
    tool_guidance: str | Sequence[str]
    tools: str | Sequence[str]
    agents: Sequence[str | Typed]
    model: str
    max_iterations: int
    output_schema: Mapping[str, Json]
    schema_retries: int
    calls_at_once: int
    memory: bool | Mapping[str, Json]
    compression: Mapping[str, Json]
    reminders: Mapping[str, bool | Mapping[str, float]]
    color: str


class TeamKeys(SharedKeys, total=False):
    """The keys of a team's file."""

    when: str | Mapping[str, Json]
    then: Member
    else_: Member
    cases: Sequence[Mapping[str, Json]]
    default: Member
    roles: Mapping[str, Member]
    max_retries: int
    tools: Sequence[str]
    workflows: Sequence[str | Typed]
    rounds: int
    confidence: float
    gather: int
    options: Mapping[str, Json]


class Agent(Built[In, Out]):
    """A model with a prompt and tools. The types `input` and `output` become `input_schema` and `output_schema`."""

    def __init__(
        self,
        name: str,
        prompt: str = "",
        *,
        input: TypeForm[In] = UNTYPED,
        output: TypeForm[Out] = UNTYPED,
        **keys: Unpack[AgentKeys],
    ) -> None:
        super().__init__({"kind": "agent", "name": name, "prompt": prompt, **keys}, input, output)
        if self.output_type is not str:  # Text is what it answers with when it has no schema.
            self._describe("output", self.output_type)


class Team(Built[In, Out]):
    """A strategy over members. A member is an `Agent`, a `Team`, a workflow, or a mapping as in a file.

    A mapping may hold those objects too. Write `else` as `else_`.
    The type `input` becomes `input_schema`, and `result()` validates the output as `output`.
    """

    def __init__(
        self,
        name: str,
        strategy: str = "sequential",
        members: Sequence[Member] = (),
        *,
        input: TypeForm[In] = UNTYPED,
        output: TypeForm[Out] = UNTYPED,
        **keys: Unpack[TeamKeys],
    ) -> None:
        document = {"kind": "team", "name": name, "strategy": strategy, "members": list(members)}
        super().__init__(document | {key.removesuffix("_"): value for key, value in keys.items()}, input, output)


def documents_of(definitions: Sequence[Built | Mapping[str, Json]]) -> list[dict[str, Json]]:
    """The documents of these definitions and of all that they contain, without duplicates."""
    documents = [it for each in definitions for it in (each.documents() if isinstance(each, Built) else [dict(each)])]
    return [each for nth, each in enumerate(documents) if each not in documents[:nth]]
