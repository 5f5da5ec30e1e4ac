"""`@workflow`: an `async def` as a definition."""

import inspect
import re
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, get_type_hints, overload

from pydantic import TypeAdapter

from roundel.definitions import Typed
from roundel.signatures import arguments_model, parameters_of
from roundel_contracts.base import NAME_PATTERN, Json
from roundel_contracts.definitions import PYTHON
from roundel_contracts.pools import DEFAULT_POOL

if TYPE_CHECKING:
    from roundel.workflows.context import WorkflowContext

In = TypeVar("In")
Out = TypeVar("Out")

_Limit: TypeAlias = Mapping[str, Json] | None
_Running: TypeAlias = Coroutine[Any, Any, Out]


class Workflow(Typed[In, Out]):
    """A Python workflow. Start it with `client.runs.start`, or from another with `ctx.run`."""

    def __init__(
        self,
        function: Callable[..., _Running[Out]],
        name: str | None,
        pool: str,
        description: str | None,
        concurrency_limit: _Limit = None,
    ) -> None:
        if not inspect.iscoroutinefunction(function) or not (parameters := parameters_of(function)):
            raise TypeError("A workflow is an `async def` whose first parameter is its WorkflowContext.")
        if (first := parameters[0]).annotation is not first.empty and not re.search("(?i)ctx|context", str(first)):
            raise TypeError(f"Put `ctx: WorkflowContext` before {first.name!r}. A workflow's input comes after it.")
        self.function, self.name, self.pool = function, name or function.__name__, pool
        self.description = (inspect.getdoc(function) or "") if description is None else description
        self.concurrency_limit = concurrency_limit
        for said in (self.name, pool):
            if not re.fullmatch(NAME_PATTERN, said):
                raise ValueError(f"{said!r} cannot be a name. Use up to 64 ASCII letters, digits, '_' and '-'.")
        self._parameters = parameters[1:]
        self._arguments, schema = arguments_model(function, self._parameters)
        self.input_schema = schema if self._parameters[1:] else _single_parameter_schema(schema)
        returned = {"hint": function.__annotations__.get("return", Any)}
        self.output_type = get_type_hints(type("Result", (), {"__annotations__": returned}), function.__globals__)[
            "hint"
        ]
        self.output: TypeAdapter[Out] = TypeAdapter(self.output_type)

    def document(self, file: str, names: Sequence[str] = ()) -> dict[str, Json]:
        """The workflow's stored definition. `names` are the tools and definitions that its source mentions."""
        output_schema = self.output.json_schema(mode="serialization") or None
        code: Json = {"file": file, "pool": self.pool, "output_schema": output_schema, "names": [*names]}
        about: dict[str, Json] = {"name": self.name, "description": self.description, "input_schema": self.input_schema}
        about |= {} if self.concurrency_limit is None else {"concurrency_limit": self.concurrency_limit}
        return {"kind": self.kind, "strategy": PYTHON, "code": code, **about}

    def arguments(self, input: Json) -> dict[str, Any]:
        """The arguments: the whole input for one parameter, its keys for several. Raises `ValidationError`."""
        match self._parameters:
            case []:
                return {}
            case [only]:
                input = {} if input is None and only.default is not only.empty else {only.name: input}
        values = vars(self._arguments.model_validate(input)).values()
        return {parameter.name: value for parameter, value in zip(self._parameters, values, strict=True)}


def _single_parameter_schema(schema: dict[str, Json]) -> dict[str, Json] | None:
    for own in schema["properties"].values():
        own = own if schema.get("required") else {"anyOf": [own, {"type": "null"}]}
        return own | {key: schema[key] for key in schema.keys() & {"$defs"}} or None
    return None


@overload
def workflow(function: Callable[["WorkflowContext"], _Running[Out]], /) -> Workflow[None, Out]: ...
@overload
def workflow(function: Callable[["WorkflowContext", In], _Running[Out]], /) -> Workflow[In, Out]: ...
@overload
def workflow(function: Callable[..., _Running[Out]], /) -> Workflow[dict[str, Any], Out]: ...
@overload
def workflow(
    *,
    name: str | None = None,
    pool: str = DEFAULT_POOL,
    description: str | None = None,
    concurrency_limit: _Limit = None,
) -> "_Decorator": ...
def workflow(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    pool: str = DEFAULT_POOL,
    description: str | None = None,
    concurrency_limit: _Limit = None,
) -> Any:
    """Mark an `async def` in `workflows/` as a workflow. Its parameters after `ctx` are its input.

    A worker may run it again from the top, so all that it does outside itself goes through `ctx`.
    """
    decorator = _Decorator(name, pool, description, concurrency_limit)
    return decorator if function is None else decorator(function)


class _Decorator:
    def __init__(self, name: str | None, pool: str, description: str | None, concurrency_limit: _Limit) -> None:
        self._options = name, pool, description, concurrency_limit

    @overload
    def __call__(self, function: Callable[["WorkflowContext"], _Running[Out]]) -> Workflow[None, Out]: ...
    @overload
    def __call__(self, function: Callable[["WorkflowContext", In], _Running[Out]]) -> Workflow[In, Out]: ...
    @overload
    def __call__(self, function: Callable[..., _Running[Out]]) -> Workflow[dict[str, Any], Out]: ...
    def __call__(self, function: Any) -> Any:
        return Workflow(function, *self._options)
