"""`WorkflowContext`: all that a workflow's code does outside itself."""

import asyncio
import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import asynccontextmanager
from copy import deepcopy
from datetime import datetime, timedelta
from functools import lru_cache, partial
from inspect import unwrap
from random import Random
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Literal,
    ParamSpec,
    TypeAlias,
    TypeVar,
    Unpack,
    get_type_hints,
    overload,
)
from uuid import UUID

from pydantic import PydanticUserError, ValidationError
from typing_extensions import TypedDict, TypeForm

from roundel.definitions import Typed
from roundel.tools import Tool, ToolContext
from roundel.typed_values import describe_mismatch, edit_schema_of, from_json_value, schema_of, to_json_value
from roundel.workflows import source
from roundel.workflows.definition import Workflow
from roundel.workflows.errors import StepFailed
from roundel_contracts.base import NAME_PATTERN, Failure, Json
from roundel_contracts.policies import Policy
from roundel_contracts.signals import NewSignal
from roundel_values.digits import decode, encode
from roundel_values.durations import LONGEST, due_of
from roundel_values.json_values import clean, shorten

if TYPE_CHECKING:
    from roundel.workflows.instance import WorkflowInstance

P = ParamSpec("P")
T = TypeVar("T")
In = TypeVar("In")

Step: TypeAlias = Coroutine[Any, Any, T]
"""A step begins when it is awaited, or given to `asyncio.gather` or a task."""
Duration: TypeAlias = float | timedelta


class ReviewPolicy(TypedDict, total=False):
    quorum: int
    role: Literal["reviewer", "member", "admin", "owner"]
    approvers: Sequence[str]
    group: str | Sequence[str]
    exclude_requester: bool
    timeout_seconds: float
    on_timeout: Literal["reject", "approve", "abort"]
    notify: Sequence[str]
    remind_after_seconds: float


class WorkflowContext:
    """A workflow's first parameter. Each `await ctx.…` is a step of the run, and is done only once."""

    def __init__(self, instance: "WorkflowInstance") -> None:
        start = instance.start
        self.run_id: str = start.run
        """The run's id. A fork sees that of the run in which the workflow began, so that it asks for the same steps."""
        self.workspace: str = start.workspace
        self.started_by: str = start.started_by
        self.metadata: Mapping[str, Any] = deepcopy(start.metadata)
        self._instance = instance
        self._random = Random(f"{start.run} {start.step}")

    @overload
    def call(
        self, tool: Tool[Concatenate[ToolContext, P], Coroutine[Any, Any, T]], /, *args: P.args, **arguments: P.kwargs
    ) -> Step[T]: ...
    @overload
    def call(self, tool: Tool[Concatenate[ToolContext, P], T], /, *args: P.args, **arguments: P.kwargs) -> Step[T]: ...
    @overload
    def call(self, tool: Tool[P, Coroutine[Any, Any, T]], /, *args: P.args, **arguments: P.kwargs) -> Step[T]: ...
    @overload
    def call(self, tool: Tool[P, T], /, *args: P.args, **arguments: P.kwargs) -> Step[T]: ...
    @overload
    def call(self, tool: str, /, **arguments: Any) -> Step[Any]: ...
    def call(self, tool: Any, /, *args: Any, **arguments: Any) -> Step[Any]:
        """Call a tool, under the usual permissions and the write gate. Raises `StepFailed` or `Rejected`."""
        is_used = not source.is_bare_call(sys._getframe(1))
        if isinstance(tool, str) and not args:
            return self._instance.step("call", tool, to_json(arguments), read=_identity if is_used else None)
        if not isinstance(tool, Tool):
            raise TypeError(
                "ctx.call takes a @tool, or a tool's name and keywords. For a plain function, use ctx.step."
            )
        arguments |= zip(tool.parameter_names[: len(args)], args, strict=True)
        if unknown := arguments.keys() - set(tool.parameter_names):
            raise TypeError(f"{tool.spec.name} has no parameter {min(unknown)!r}.")
        if missing := set(tool.spec.parameters.get("required", ())) - arguments.keys():
            raise TypeError(f"{tool.spec.name} needs the argument {min(missing)!r}.")
        read = (_reader_for(tool.function) or _identity) if is_used else None
        return self._instance.step("call", tool.spec.name, to_json(arguments), read=read)

    @overload
    def run(self, target: Typed[In, T], input: In) -> Step[T]: ...
    @overload
    def run(self, target: Typed[None, T]) -> Step[T]: ...
    @overload
    def run(self, target: str | Typed[Any, Any], input: Any = None, *, output: TypeForm[T]) -> Step[T]: ...
    @overload
    def run(self, target: str, input: Any = None) -> Step[Any]: ...
    def run(self, target: Any, input: Any = None, *, output: Any = None) -> Step[Any]:
        """Run an agent, a skill, a team or a workflow. An agent is told to answer with the type of `output`."""
        name, output = getattr(target, "name", target), output or getattr(target, "output_type", None)
        if not isinstance(name, str) or not re.fullmatch(NAME_PATTERN, name):
            raise TypeError(f"ctx.run takes a definition or its name, and got {shorten(repr(target), 100)}.")
        documents = tuple(to_json(target.documents())) if isinstance(target, Typed) else ()
        schema = None if output in (None, str, Any) or isinstance(target, Workflow) else schema_of(output)
        more = {"documents": documents, "output_schema": schema}
        return self._instance.step(
            "run", name, to_json(input), read=partial(_validated, f"The output of {name}", output), **more
        )

    @overload
    def review(self, message: str, value: T, **policy: Unpack[ReviewPolicy]) -> Step[T]: ...
    @overload
    def review(self, message: str, **policy: Unpack[ReviewPolicy]) -> Step[None]: ...
    def review(self, message: str, value: Any = None, **policy: Any) -> Step[Any]:
        """Ask a person, and return the value, perhaps edited. Raises `Rejected`, also on expiry.

        A reviewer may edit the value only if the code keeps what this gives.
        """
        shown, kind = to_json(value), _editable_type(value)
        editable = kind is not None and source.is_kept(sys._getframe(1))
        schema = edit_schema_of(kind) if editable else None
        more: dict[str, Any] = {"policy": _policy(policy), "output_schema": schema}
        more["keeps_original"] = editable and source.keeps_original(sys._getframe(1), self._instance.workflow.function)

        def read(output: Json) -> Any:
            if output != shown:
                return _validated("The reviewer's value", kind, output)
            if to_json(value) != shown:
                changed = "The code changed the value while it was being reviewed."
                raise StepFailed.of(Failure(code="review_not_passed", message=changed))
            return value

        return self._instance.step("review", "review", str(message), read=read, value=shown, **more)

    def sleep(self, duration: Duration) -> Step[None]:
        """Sleep on a durable timer, for seconds or a `timedelta`."""
        due_of(seconds := max(_seconds(duration), 0), self.now())
        return self._instance.step("sleep", "sleep", seconds)

    def sleep_until(self, time: datetime) -> Step[None]:
        """Sleep on a durable timer until `time`, which needs a time zone."""
        due_of(time.isoformat(), self.now())
        return self._instance.step("sleep", "sleep", time.isoformat())

    @overload
    def wait_for(
        self, name: str, *, key: str | int | None = None, timeout: Duration | None = None, output: TypeForm[T]
    ) -> Step[T]: ...
    @overload
    def wait_for(self, name: str, *, key: str | int | None = None, timeout: Duration | None = None) -> Step[Any]: ...
    def wait_for(self, name: str, *, key: Any = None, timeout: Duration | None = None, output: Any = None) -> Step[Any]:
        """Wait for a signal, and return its data. Raises `TimeoutError`, or `StepFailed` for the wrong type."""
        key = NewSignal(name=name, key="any" if key is None else to_json(key)).key if key is not None else None
        seconds = None if timeout is None else max(_seconds(timeout), 0.001)
        if seconds and seconds > LONGEST.total_seconds():
            raise ValueError(f"A timeout may be up to {LONGEST.days} days.")
        wanted = {"name": NewSignal(name=name, key="any").name} | ({} if key is None else {"key": key})
        read = partial(_validated, f"The data of the signal {name}", output)
        return self._instance.step("wait", name, wanted, read=read, timeout_seconds=seconds)

    @overload
    def step(self, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> Step[T]: ...
    @overload
    def step(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Step[T]: ...
    def step(self, function: Any, /, *args: Any, **kwargs: Any) -> Step[Any]:
        """Run a plain function and record its result. It must only read, since it runs again if its worker dies."""
        if isinstance(function, Tool) or not callable(function):
            raise TypeError("ctx.step takes a plain function. For a tool, use ctx.call.")
        name = re.sub(r"[^A-Za-z0-9_]", "", getattr(function, "__name__", "")).strip("_")[:64] or "function"
        input = clean(decode(encode([*args, *([kwargs] if kwargs else [])], fallback=lambda it: type(it).__name__)))
        more = {"read": _reader_for(function), "function": partial(function, *args, **kwargs)}
        return self._instance.step("step", name, input, **more)

    def now(self) -> datetime:
        """Return the time at which the latest step ended, in UTC. It is the same on every replay."""
        return self._instance.now

    def random(self) -> float:
        """Return a number from 0 to 1, the same on every replay. It is no secret: it derives from the run's id."""
        return self._random.random()

    def uuid(self) -> UUID:
        """Return a UUID that is the same on every replay. It is no secret: it derives from the run's id."""
        return UUID(int=self._random.getrandbits(128), version=4)

    def patched(self, id: str) -> bool:
        """Return false in runs that had passed this point before the call was added, and true in all others."""
        return self._instance.patched(id)

    @asynccontextmanager
    async def saga(self) -> AsyncIterator[None]:
        """If the block raises, or the run is cancelled or aborted in it, its writes are compensated, the last first."""
        with self._instance.saga() as saga:
            try:
                yield
            except (Exception, asyncio.CancelledError) as error:
                await self._instance.undo(saga, error)
                raise


def to_json(value: Any) -> Json:
    return clean(to_json_value(value))


def _identity(output: Json) -> Json:
    return output


def _policy(options: dict[str, Any]) -> Policy:
    try:
        return Policy(**options)
    except ValidationError as error:
        known = ", ".join(ReviewPolicy.__annotations__)
        raise TypeError(f"{describe_mismatch(error)} The options of ctx.review are: {known}.") from None


def _seconds(duration: Duration) -> float:
    if not isinstance(duration, int | float | timedelta):
        raise TypeError(f"A duration is a number of seconds or a timedelta, not {shorten(repr(duration), 100)}.")
    return duration.total_seconds() if isinstance(duration, timedelta) else duration


def _validated(what: str, kind: Any, output: Json) -> Any:
    try:
        return output if kind is None else from_json_value(kind, output)
    except ValidationError as error:
        message = f"{what} does not fit the type that the workflow asked for. {describe_mismatch(error)}"
        raise StepFailed.of(Failure(code="bad_output", message=message)) from None


def _editable_type(value: Any) -> Any:
    """The type that an edited value must have, or None if an edit could not be converted back to the code's value."""
    if isinstance(value, list | dict):
        kinds = {type(each) for each in (value.values() if isinstance(value, dict) else value)}
        if to_json(value) == value:
            return type(value)
        return list[kinds.pop()] if isinstance(value, list) and len(kinds) == 1 and not kinds & {list, dict} else None  # type: ignore[misc]
    return None if value is None or isinstance(value, tuple | set) else type(value)


def _reader_for(function: Any) -> Callable[[Json], Any] | None:
    """A converter from a recorded result to the function's return type, or None if Pydantic cannot validate that."""
    return _reader_of(getattr(unwrap(function), "__func__", unwrap(function)))


@lru_cache(1024)
def _reader_of(function: Any) -> Callable[[Json], Any] | None:
    try:
        holder = type("Result", (), {"__annotations__": {"hint": function.__annotations__["return"]}})
        kind = get_type_hints(holder, function.__globals__)["hint"]
        schema_of(kind)
        return None if kind in (bytes, Any) else partial(from_json_value, kind)
    except (AttributeError, KeyError, NameError, PydanticUserError):
        return None
