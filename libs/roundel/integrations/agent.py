"""What the adapters share: an agent's model requests and tool calls, as steps of the workflow that runs it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from fnmatch import fnmatchcase
from typing import Any, get_args

from pydantic import BaseModel

from roundel.workflows.context import to_json
from roundel.workflows.errors import StepFailed, WorkflowError
from roundel.workflows.instance import CURRENT, Instance
from roundel.workflows.steps import OwnRequest, OwnTool
from roundel_contracts.activations import Ending, OwnModel, PromptChange
from roundel_contracts.base import NAME_PATTERN, Json
from roundel_contracts.conversation import AssistantMessage, Effect, Message, ToolSpec
from roundel_contracts.values import as_text, shorten

RAISED = ("tool_error", "not_durable")
"""The failures of a call that end the agent's run, as an exception does without Roundel. Its model reads any other."""


class Effects:
    """What an agent's tools do, by their names or by globs."""

    def __init__(self, listed: Mapping[str, Effect] | None) -> None:
        self.listed = dict(listed or {})
        for glob, effect in self.listed.items():
            if effect not in get_args(Effect):
                raise ValueError(f'The effect of {glob} is {effect!r}. Use "read", "idempotent" or "write".')

    def spec_of(self, name: str, description: str | None, parameters: dict[str, Json]) -> ToolSpec:
        """A tool's own name says more than a glob does, and among globs the most careful wins."""
        matching = [effect for glob, effect in self.listed.items() if fnmatchcase(name, glob)]
        effect = self.listed.get(name) or max(matching, key=get_args(Effect).index, default="write")
        return ToolSpec(name=name, description=description or "", parameters=parameters, effect=effect)


class DurableAgent(ABC):
    """Another framework's agent, whose requests and calls are steps of the workflow that runs it."""

    effects: Effects

    @abstractmethod
    def known_tools(self) -> Iterator[ToolSpec | None]:
        """The tools that `permissions` may name, with None if a run may find more."""


async def ask(
    agent: str,
    model: OwnModel,
    system: str,
    tools: Sequence[ToolSpec],
    messages: Sequence[Message],
    request: OwnRequest,
) -> Json:
    """The answer, in the form that `request` gave as `opaque`. Its step records only what is new in the prompt."""
    instance, conversation = workflow(), (agent, messages[0].text if messages else "")
    after, old_system, old_tools, old = instance.prompts.get(conversation, (None, None, None, ()))
    pairs = enumerate(zip(old, messages, strict=False))
    kept = next((nth for nth, (then, now) in pairs if then != now), min(len(old), len(messages)))
    change = PromptChange(
        after=after,
        kept=kept,
        messages=tuple(messages[kept:]),
        system=None if system == old_system else system,
        tools=None if tools == old_tools else tuple(tools),
    )
    input = to_json(change.model_dump(exclude_none=True))
    ending = await instance.own_step("model", step_name(agent), input, own=request, own_model=model)
    if ending.error:
        raise StepFailed.of(ending.error)
    answer = AssistantMessage.model_validate(ending.output)
    said = answer.model_copy(update={"opaque": None})
    instance.prompts[conversation] = ending.number, system, tools, (*messages, said)
    assert answer.opaque
    return to_json(answer.opaque.data)


async def call(tool: OwnTool, arguments: Json) -> Ending:
    """Take a call that a model chose through permissions, approval, the write gate and a claim."""
    if not re.fullmatch(NAME_PATTERN, name := tool.spec.name):
        raise not_durable(
            f"The tool {shorten(name, 100)!r}", "Name it with up to 64 ASCII letters, digits, '_' and '-'."
        )
    return await workflow().own_step("call", name, to_json(arguments), own=tool, own_tool=tool.spec)


@contextmanager
def unchanged(state: object, tool: str) -> Iterator[None]:
    """A finished call is not made again, so whatever it did to the agent's `deps` or context would be lost."""
    before = _data_in(state)
    yield
    if _data_in(state) != before:
        what = f"The tool {tool} ran, and changed the {type(state).__name__} that it was given. That"
        raise StepFailed.of(not_durable(what, "Return the value, or store it outside the process.").failure)


def _data_in(value: object, depth: int = 6) -> object:
    """A copy of the plain data in containers, dataclasses and models. Clients and other objects are left out."""
    if isinstance(value, str | int | float | Decimal | Enum | date | None):
        return repr(value)
    if depth and isinstance(value, list | tuple | set):
        return [_data_in(each, depth - 1) for each in list(value)]
    if depth and isinstance(value, dict):
        return {key: _data_in(each, depth - 1) for key, each in list(value.items())}
    if depth and isinstance(value, BaseModel):
        return _data_in(dict(value), depth)
    if depth and is_dataclass(value):
        return {it.name: _data_in(getattr(value, it.name), depth - 1) for it in fields(value) if it.name[0] != "_"}
    return None


def with_note(result: Any, ending: Ending) -> Any:
    """What the model is told of a call: its result, and that a person edited it or kept it from being repeated."""
    return f"{as_text(to_json(result))}\n\n{ending.note}" if ending.note else result


async def record(name: str, read: Callable[[], Awaitable[Json]]) -> Json:
    """As `ctx.step`, for what a framework reads outside its tools, such as the list of an MCP server's."""
    return await workflow().step("step", name, None, function=read)


def workflow() -> Instance:
    if (instance := CURRENT.get()) is None:
        raise RuntimeError("A durable agent runs only in the code of a @workflow, and not in a tool or a ctx.step.")
    return instance


def not_durable(feature: str, remedy: str) -> WorkflowError:
    return WorkflowError(f"{feature} cannot be made durable. {remedy}", "not_durable")


def step_name(agent: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", agent).strip("_")[:64] or "agent"
