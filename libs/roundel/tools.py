"""`@tool`: makes a function, sync or async, something that agents and teams can call."""

import asyncio
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from enum import Enum
from functools import update_wrapper
from pathlib import Path
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, get_args, overload

from roundel.signatures import arguments_model, context_parameter, parameters_of
from roundel_contracts.base import NAME_PATTERN
from roundel_contracts.conversation import Effect, ToolSpec

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])
Resource = str | Callable[..., object]


class Reconciled(Enum):
    NOT_DONE = "not_done"
    UNKNOWN = "unknown"


NOT_DONE = Reconciled.NOT_DONE
"""Return this from a `reconcile` hook if the call certainly had no effect. The call then runs."""
UNKNOWN = Reconciled.UNKNOWN
"""Return this from a `reconcile` hook if you cannot tell whether the call took effect. A person is then asked."""


class ToolError(Exception):
    """Raise this in a tool to fail its call with a message for the model, and no traceback in the log."""


class UnknownOutcome(Exception):
    """Raise this in a write that cannot tell whether it took effect. `reconcile` is asked, and then a person."""


class ToolAccess(Protocol):
    def secret(self, name: str) -> str: ...
    def path(self, workspace: str, name: str, *, write: bool) -> Path: ...


@dataclass(slots=True)
class ToolContext:
    """The details of one call, for a tool that has a parameter of this type."""

    idempotency_key: str
    """A key that is the same for every execution of this call. Pass it on to the system that you change."""
    run_id: str
    step: str
    workspace: str
    started_by: str
    metadata: Mapping[str, Any]
    _surroundings: ToolAccess = field(repr=False)
    cancelled: bool = False
    """True once the run is cancelled or the call has timed out. Long work should check it."""

    def secret(self, name: str) -> str:
        """Read an environment variable that `secrets` in `roundel.yaml` lists."""
        return self._surroundings.secret(name)

    def path(self, name: str, *, write: bool = False) -> Path:
        """Resolve a path under the workspace's file root. Refuses what the built-in file tools would refuse."""
        return self._surroundings.path(self.workspace, name, write=write)


class Tool(Generic[P, R]):
    """What `@tool` makes of a function. A tool can still be called as that function, as in your own tests."""

    reconciler: Callable[..., Any] | None = None
    reconciler_context_parameter: str | None = None
    compensator: Callable[..., Any] | None = None
    paths: tuple[str, ...] = ()
    previewer: tuple[Callable[..., Any], str | None] | None = None
    """The `preview` hook, and the name of its context parameter."""
    resource: Callable[..., object] | None = None
    """The function that names the resource to lock. It takes the call's `arguments` and `ctx`."""
    receiver: str | None = None
    """`self` or `cls`, for a method that has yet to be bound."""

    def __init__(
        self,
        function: Callable[P, R],
        effect: Effect,
        name: str | None,
        timeout_seconds: float | None = None,
        resource: Resource | None = None,
        paths: Sequence[str] = (),
        repeat_writes: bool = False,
        reveal: Sequence[str] = (),
    ) -> None:
        self._static = isinstance(function, staticmethod)
        if isinstance(function, staticmethod | classmethod):
            function = function.__func__
        if not hasattr(inspect.unwrap(function), "__code__"):
            raise TypeError(f"A tool is a function or a method, not a {type(function).__name__}. Wrap it in one.")
        update_wrapper(self, function)
        name = name or function.__name__
        if effect not in get_args(Effect):
            raise ValueError(f'The effect of {name} is {effect!r}. Use "read", "idempotent" or "write".')
        if not re.fullmatch(NAME_PATTERN, name):
            raise ValueError(f"{name!r} cannot name a tool. Use up to 64 ASCII letters, digits, '_' and '-'.")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"The tool {name} yields. Have it return a list.")
        if timeout_seconds is not None and not (isinstance(timeout_seconds, int | float) and 0 < timeout_seconds < 1e9):
            raise ValueError(f"The timeout_seconds of {name} is {timeout_seconds!r}. Give a number above zero.")
        if not isinstance(repeat_writes, bool):
            raise TypeError(f"The repeat_writes of {name} is {repeat_writes!r}. Give True or False.")
        self.function = function
        self.timeout_seconds = timeout_seconds
        self.context_parameter = _context_parameter(function)
        self.receiver = _receiver(function)
        given = [each for each in parameters_of(function) if each.name not in (self.context_parameter, self.receiver)]
        self.arguments, parameters = arguments_model(function, given)
        self.parameter_names = [field.alias or key for key, field in self.arguments.model_fields.items()]
        description = inspect.getdoc(function) or ""
        self.spec = ToolSpec(
            name=name,
            description=description,
            parameters=parameters,
            effect=effect,
            repeat_writes=repeat_writes,
            reveals=(reveal,) if isinstance(reveal, str) else tuple(reveal),
        )
        if unknown := [each for each in self.spec.reveals if each not in parameters["properties"]]:
            raise ValueError(f"The reveal of {name} names {unknown[0]!r}, which is none of its parameters.")
        self.paths = (paths,) if isinstance(paths, str) else tuple(paths)
        if unknown := [each for each in self.paths if parameters["properties"].get(each, {}).get("type") != "string"]:
            raise ValueError(f"The paths of {name} name {unknown[0]!r}, which is none of its text parameters.")
        if resource is not None:
            self.resource = _resource_function(self, resource)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if self.spec.effect != "read" and getattr(asyncio._get_running_loop(), "runs_a_workflow", False):
            raise TypeError(
                f"A direct call of {self.spec.name} would skip its approval, and repeat on each replay. "
                f"Write `await ctx.call({self.spec.name}, …)`."
            )
        return self.function(*args, **kwargs)

    def __set_name__(self, owner: type, name: str) -> None:
        """Require a method's first parameter to be `self`. Under another name, the model would be asked for it."""
        first = next(iter(parameters_of(self.function)), None)
        is_method = not self._static and self.function.__qualname__ == f"{owner.__qualname__}.{name}"
        if is_method and first and first.annotation is first.empty and first.name in self.parameter_names:
            raise TypeError(f"Call the first parameter of {name} self, or mark it @staticmethod.")

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self: "Tool[Concatenate[Any, Q], R]", instance: object, owner: type) -> "Tool[Q, R]": ...
    def __get__(self, instance: object, owner: type) -> "Tool[..., R]":
        """Bind a method's tool to its object, along with the hooks that are methods."""
        if self.receiver is None or (instance is None and self.receiver == "self"):
            return self
        bound = copy(self)
        bound.function, bound.receiver = _bound(self.function, instance, owner), None
        if self.reconciler:
            bound.reconciler = _bound(self.reconciler, instance, owner)
        if self.compensator:
            bound.compensator = _bound(self.compensator, instance, owner)
        if self.previewer:
            bound.previewer = _bound(self.previewer[0], instance, owner), self.previewer[1]
        return bound

    def reconcile(self, function: F) -> F:
        """Mark the function that checks a call whose worker died. It returns the result, `NOT_DONE` or `UNKNOWN`."""
        self.reconciler, self.reconciler_context_parameter = function, _context_parameter(function)
        return function

    def compensate(self, function: F) -> F:
        """Mark the function that undoes a successful call. It may take the tool's parameters, `result` and `ctx`."""
        if self.spec.effect == "read":
            raise ValueError(f"{self.spec.name} only reads, so there is nothing to undo. Change its effect.")
        known = (*self.parameter_names, "result", _context_parameter(function), _receiver(function))
        if unknown := [each.name for each in parameters_of(function) if each.name not in known]:
            allowed = f"`result`, `ctx` and the parameters of {self.spec.name}"
            raise ValueError(f"{function.__name__} takes {unknown[0]!r}. It may take {allowed}.")
        self.compensator = function
        return function

    def preview(self, function: F) -> F:
        """Mark the function that describes a call to its reviewer. It runs before approval, so it must only read."""
        self.previewer = function, _context_parameter(function)
        return function

    def on_timeout(self, ctx: ToolContext) -> None:
        """Called when a call times out. A subclass may count this as a failure."""


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(
    *,
    effect: Effect = "write",
    name: str | None = None,
    timeout_seconds: float | None = None,
    resource: Resource | None = None,
    paths: Sequence[str] = (),
    repeat_writes: bool = False,
    reveal: Sequence[str] = (),
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(
    function: Any = None,
    /,
    *,
    effect: Effect = "write",
    name: str | None = None,
    timeout_seconds: float | None = None,
    resource: Resource | None = None,
    paths: Sequence[str] = (),
    repeat_writes: bool = False,
    reveal: Sequence[str] = (),
) -> Any:
    """Mark a function or a method as a tool. Its signature is the schema, and its docstring is for the model.

    A `read` or `idempotent` call whose worker dies is simply tried again. A `write` never is.
    Calls with the same `resource` run one at a time. It is a parameter's name, or a function that takes any of the
    parameters, and `ctx`, by name.
    `paths` are the parameters that go to `ctx.path`. Permission rules see each as a plain path from the file root.
    `repeat_writes` says that identical calls are meant, so the second opens no `repeat` review.
    `reveal` are the parameters in which the tool gets a redacted value itself, and not its placeholder.
    """
    if function is None:
        return lambda function: Tool(function, effect, name, timeout_seconds, resource, paths, repeat_writes, reveal)
    if isinstance(function, str):
        raise TypeError(f"Write @tool(effect={function!r}).")
    return Tool(function, effect, name, timeout_seconds, resource, paths, repeat_writes, reveal)


def _resource_function(tool: Tool[..., Any], resource: Resource) -> Callable[..., object]:
    name, known = tool.spec.name, tool.parameter_names
    if tool.spec.effect == "read":
        raise ValueError(f"{name} only reads, and reads exclude nothing. Remove its resource, or change its effect.")
    context = None if isinstance(resource, str) else _context_parameter(resource)
    wanted = [resource] if isinstance(resource, str) else [each.name for each in parameters_of(resource)]
    if unknown := [each for each in wanted if each not in known and each != context]:
        raise ValueError(f"The resource of {name} names {unknown[0]!r}. Its parameters are: {', '.join(known)}.")

    def find(arguments: Mapping[str, Any], ctx: ToolContext) -> object:
        if isinstance(resource, str):
            return arguments[resource]
        return resource(**{each: ctx if each == context else arguments[each] for each in wanted})

    return find


def _context_parameter(function: Callable[..., Any]) -> str | None:
    return context_parameter(function, ToolContext)


def _receiver(function: Callable[..., Any]) -> str | None:
    """`self` or `cls`, if the function is written in a class and has yet to be bound."""
    scope = getattr(function, "__qualname__", "").split(".")[-2:-1]
    if inspect.ismethod(function) or scope in ([], ["<locals>"]):
        return None
    return next((each.name for each in parameters_of(function)[:1] if each.name in ("self", "cls")), None)


def _bound(function: Callable[..., Any], instance: object, owner: type) -> Callable[..., Any]:
    receiver = {"self": instance, "cls": owner}.get(_receiver(function) or "")
    return function if receiver is None else MethodType(function, receiver)
