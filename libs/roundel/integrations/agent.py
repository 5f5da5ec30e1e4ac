"""The adapters' shared part: an agent's model requests and tool calls, as steps of the workflow that runs it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, get_args
from urllib.parse import urlsplit

from roundel.integrations import deps
from roundel.integrations.values import Unrecordable
from roundel.workflows.context import to_json
from roundel.workflows.errors import StepFailed, WorkflowError
from roundel.workflows.instance import CURRENT, WorkflowInstance
from roundel.workflows.steps import DurableModelRequest, DurablePrompt, DurableToolCall
from roundel_contracts.activations import FrameworkModel, PromptChange, StepEnding
from roundel_contracts.base import NAME_PATTERN, Failure, Json
from roundel_contracts.conversation import AssistantMessage, Effect, ToolSpec
from roundel_values.json_values import as_text, shorten

RAISED = ("tool_error", "not_durable")
"""The failures of a call that end the agent's run, as an exception does without Roundel. Its model reads any other."""

_ENVELOPE_KEY = "$roundel"
"""The key of a recorded result that holds more than the tool gave."""


class Effects:
    """The effects of an agent's tools, by name or glob."""

    def __init__(self, listed: Mapping[str, Effect] | None) -> None:
        self.listed = dict(listed or {})
        for glob, effect in self.listed.items():
            if effect not in get_args(Effect):
                raise ValueError(f'The effect of {glob} is {effect!r}. Use "read", "idempotent" or "write".')

    def spec_of(self, name: str, description: str | None, parameters: dict[str, Json]) -> ToolSpec:
        """The tool's spec. An effect listed under its exact name wins, and among globs the most careful does."""
        matching = [effect for glob, effect in self.listed.items() if fnmatchcase(name, glob)]
        effect = self.listed.get(name) or max(matching, key=get_args(Effect).index, default="write")
        return ToolSpec(name=name, description=description or "", parameters=parameters, effect=effect)


class DurableAgent(ABC):
    """Another framework's agent, whose requests and calls are steps of the workflow that runs it."""

    effects: Effects

    @abstractmethod
    def known_tools(self) -> Iterator[ToolSpec | None]:
        """The tools that `permissions` may name, with None if a run may find more."""


class Unfinished(NamedTuple):
    """A step's stand-in for a result, when its function needs other steps first."""

    needs: str
    data: Json = None


class Changed(NamedTuple):
    """A tool's result, and what it has changed in its copy of the agent's `deps`."""

    result: object
    changes: list[dict[str, Json]]


@dataclass(slots=True)
class _RunningTool:
    """The state of a tool's function while it runs."""

    name: str
    refusal: Failure | None = None
    runs_an_agent: bool = False


_RUNNING_TOOL: ContextVar[_RunningTool | None] = ContextVar("watch", default=None)


async def ask(agent: str, model: FrameworkModel, prompt: DurablePrompt, request: DurableModelRequest) -> Json:
    """Make a model request as a step. Returns the answer in the framework's own form, which is its `opaque`."""
    change = change_to(prompt, agent, workflow())
    new = DurablePrompt(change.system or "", (), change.messages)
    return await ask_with_change(agent, model, change, replace(request, texts=new.texts))


def change_to(prompt: DurablePrompt, agent: str, instance: WorkflowInstance) -> PromptChange:
    """The part of the prompt that is new since the conversation's latest request. A step records only that."""
    after = instance.conversations.get((agent, prompt.opening))
    old = DurablePrompt("", (), ()) if after is None else instance.prompts[after]
    pairs = enumerate(zip(old.messages, prompt.messages, strict=False))
    differing = (nth for nth, (then, now) in pairs if then is not now and then != now)
    kept = next(differing, min(len(old.messages), len(prompt.messages)))
    return PromptChange(
        after=after,
        kept=kept,
        messages=prompt.messages[kept:],
        system=None if after is not None and prompt.system == old.system else prompt.system,
        tools=None if after is not None and prompt.tools == old.tools else prompt.tools,
    )


async def ask_with_change(
    agent: str, model: FrameworkModel, change: PromptChange, request: DurableModelRequest
) -> Json:
    instance, input = workflow(), to_json(change.model_dump(exclude_none=True))
    ending = await instance.own_step("model", step_name(agent), input, own=request, own_model=model)
    if ending.error:
        raise StepFailed.of(ending.error)
    answer = AssistantMessage.model_validate(ending.output)
    old = instance.prompts.get(change.after, DurablePrompt("", (), ()))
    instance.prompts[ending.number] = prompt = DurablePrompt(
        old.system if change.system is None else change.system,
        old.tools if change.tools is None else change.tools,
        (*old.messages[: change.kept], *change.messages, answer.model_copy(update={"opaque": None})),
    )
    instance.conversations[agent, prompt.opening] = ending.number
    assert answer.opaque
    return to_json(answer.opaque.data)


async def call(tool: DurableToolCall, arguments: Json, shared: object = None) -> StepEnding:
    """Take a call through permissions, approval, the write gate and a claim.

    `shared` is the agent's `deps`, which get the tool's changes. The ending's output may be `Unfinished`.
    """
    if not re.fullmatch(NAME_PATTERN, name := tool.spec.name):
        raise not_durable(
            f"The tool {shorten(name, 100)!r}", "Name it with up to 64 ASCII letters, digits, '_' and '-'."
        )

    async def run(given: dict[str, Json], approved: bool) -> object:
        return _packed(await tool.run(given, approved), number)

    number, own = workflow().steps_asked, replace(tool, run=run)
    ending = await workflow().own_step("call", name, to_json(arguments), own=own, own_tool=tool.spec)
    if not (isinstance(packed := ending.output, dict) and _ENVELOPE_KEY in packed):
        return ending
    is_own = (
        packed[_ENVELOPE_KEY] == number
    )  # Or else a person has kept it from being repeated, and it is the earlier call's.
    if "needs" in packed and not is_own:
        stopped = Failure(code="rejected", message=f"{name} had stopped midway, and was not run again.")
        return ending.model_copy(update={"output": None, "error": stopped, "note": None})
    try:
        for change in packed.get("changes", ()) if is_own else ():
            deps.apply(shared, change)
    except deps.DepsConflict as path:
        what = f"The tool {name} ran, and changed `{path}` of the {type(shared).__name__} while other code did. That"
        raise not_durable(what, "Have the agent make one call at a time, or append to a list.") from None
    return ending.model_copy(update={"output": _unpacked(packed)})


def _packed(result: object, number: int) -> object:
    if isinstance(result, Unfinished | Changed):
        return {_ENVELOPE_KEY: number, **result._asdict()}
    return (
        {_ENVELOPE_KEY: number, "result": result} if isinstance(result, Mapping) and _ENVELOPE_KEY in result else result
    )


def _unpacked(data: Json) -> Any:
    if not (isinstance(data, dict) and _ENVELOPE_KEY in data):
        return data
    return Unfinished(data["needs"], data["data"]) if "needs" in data else data["result"]


async def watched(spec: ToolSpec, arguments: Json, function: Callable[[], Awaitable[object]]) -> object:
    """Run a tool's function. What is refused in it fails the call, even if the function catches that.

    A read that comes to a durable agent is `Unfinished`, and is to be run again as the workflow's code.
    """
    token = _RUNNING_TOOL.set(watch := _RunningTool(spec.name))
    try:
        result = await function()
    except Exception:
        if not watch.refusal:
            raise
    finally:
        _RUNNING_TOOL.reset(token)
    if watch.runs_an_agent and spec.effect == "read":
        return Unfinished("agent", arguments)
    if watch.refusal:
        raise StepFailed.of(watch.refusal)
    return result


def with_changes(result: object, before: object, after: object) -> object:
    """The result with the tool's changes to `deps`, which must be recorded since a finished call never runs again."""
    try:
        changes = list(deps.changes(before, after))
    except Unrecordable as kind:
        what = f"The {kind} that the tool {running_tool()} has put into the {type(before).__name__}"
        raise not_durable(what, "Keep plain data, dataclasses and models there.") from None
    return Changed(result, changes) if changes else result


def running_tool() -> str | None:
    """The name of the tool whose function is running, if any."""
    return watch.name if (watch := _RUNNING_TOOL.get()) else None


def refuse_unrecorded(what: str) -> None:
    """Refuse a model request in a tool or in a workflow's code, where it would not be recorded as a step."""
    if (tool := running_tool()) or CURRENT.get():
        place = f"in the tool {tool}" if tool else "in a workflow's code"
        remedy = 'Run an agent that `durable` has wrapped, with its own model. List a tool that does so as "read".'
        raise not_durable(f"{what} {place}", remedy)


def with_note(result: Any, ending: StepEnding) -> Any:
    """A call's result for the model, with a note if a person edited the call or kept it from being repeated."""
    return f"{as_text(to_json(result))}\n\n{ending.note}" if ending.note else result


async def record(name: str, read: Callable[[], Awaitable[object]]) -> Any:
    """Record, as `ctx.step` does, what a framework reads outside its tools, such as an MCP server's tool list."""

    async def function() -> object:
        try:
            return _packed(await read(), 0)
        except WorkflowError as error:  # A `ctx.step` would lose its code.
            return {_ENVELOPE_KEY: 0, "failure": error.failure}

    output = await workflow().step("step", name, None, function=function)
    if isinstance(output, dict) and _ENVELOPE_KEY in output and "failure" in output:
        raise StepFailed.of(Failure.model_validate(output["failure"]))
    return _unpacked(output)


def workflow() -> WorkflowInstance:
    if instance := CURRENT.get():
        return instance
    if watch := _RUNNING_TOOL.get():
        watch.runs_an_agent = True
        remedy = 'Leave all writes to that agent\'s tools, and list it as "read".'
        raise not_durable(f"{watch.name}, which runs an agent,", remedy)
    raise RuntimeError("A durable agent runs only in the code of a @workflow, and not in a @tool or a ctx.step.")


def not_durable(feature: str, remedy: str) -> WorkflowError:
    error = WorkflowError(f"{feature} cannot be made durable. {remedy}", "not_durable")
    if watch := _RUNNING_TOOL.get():
        watch.refusal = watch.refusal or error.failure
    return error


def address_of(url: str | None) -> str | None:
    """A model's URL without its credentials and query, which may hold a key."""
    parts = urlsplit(url or "")
    return (
        f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}" if parts.scheme in ("http", "https") else None
    )


def step_name(agent: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", agent).strip("_")[:64] or "agent"
