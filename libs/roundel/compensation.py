"""The tool `NAME.compensate`, which calls the function that undoes a call of the tool NAME."""

from collections.abc import Callable
from inspect import iscoroutinefunction
from typing import Any

from roundel.signatures import arguments_model, context_parameter, parameters_of
from roundel.tools import Tool, ToolContext
from roundel_contracts.conversation import LOST_RESULT, compensation_of


def compensation_tool(tool: Tool[..., Any], undo: Callable[..., Any]) -> Tool[..., Any]:
    """Build the tool. Its `call` argument is the write's effect id, so that undoing two equal writes is no repeat."""
    context = context_parameter(undo, ToolContext)
    wanted = [each for each in parameters_of(undo) if each.name != context]
    takes_result = [each for each in wanted if each.name == "result" and "result" not in tool.parameter_names]
    result_model, _ = arguments_model(undo, takes_result)

    def given(arguments: Any, result: Any, ctx: ToolContext) -> dict[str, Any]:
        known = dict(zip(tool.parameter_names, vars(tool.arguments.model_validate(arguments)).values(), strict=True))
        if takes_result and result == LOST_RESULT:
            raise LookupError(f"{undo.__name__} needs the write's result, which was lost. Undo the write by hand.")
        if takes_result:
            (known["result"],) = vars(result_model.model_validate({"result": result})).values()
        return {each.name: known[each.name] for each in wanted} | ({context: ctx} if context else {})

    def compensate(call: str, arguments: Any, result: Any, ctx: ToolContext) -> Any:
        return undo(**given(arguments, result, ctx))

    async def compensate_async(call: str, arguments: Any, result: Any, ctx: ToolContext) -> Any:
        return await undo(**given(arguments, result, ctx))

    function = compensate_async if iscoroutinefunction(undo) else compensate
    made: Tool[..., Any] = Tool(function, "write", "compensate", tool.timeout_seconds)
    about = {"name": compensation_of(tool.spec.name), "description": f"Undo a call of {tool.spec.name}."}
    reveals = tuple(f"arguments.{name}" for name in tool.spec.reveals)
    made.spec = made.spec.model_copy(update=about | {"compensates": True, "pool": tool.spec.pool, "reveals": reveals})
    return made
