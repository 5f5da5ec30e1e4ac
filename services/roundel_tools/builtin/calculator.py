"""Arithmetic, from the syntax tree. Nothing is evaluated as code, and no number can grow without bound."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import Field

from roundel.tools import ToolError, tool

MAX_BITS = 4096

Number = int | float


def _power(base: Number, exponent: Number) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and (abs(base).bit_length() - 1) * exponent > MAX_BITS:
        raise OverflowError
    return base**exponent


def _round(number: Number, digits: int = 0) -> Number:
    return round(number, max(-400, min(digits, 400))) if digits else round(number)


_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FROM_MATH = ("sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "floor", "ceil")
_FUNCTIONS: dict[str, Callable[..., Any]] = {"abs": abs, "min": min, "max": max, "round": _round}
_FUNCTIONS.update({name: getattr(math, name) for name in _FROM_MATH})
_CONSTANTS = {"pi": math.pi, "e": math.e}


@tool(effect="read")
def calculator(expression: Annotated[str, Field(max_length=2000)]) -> Number:
    """Work out arithmetic: + - * / // % **, pi, e, abs, min, max, round, floor, ceil, sqrt, exp, log, sin, cos, tan."""
    try:
        return _value(ast.parse(expression.strip(), mode="eval").body)
    except ZeroDivisionError:
        raise ToolError("That divides by zero.") from None
    except OverflowError:
        raise ToolError("The number is too large.") from None
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
        raise ToolError(f"That cannot be worked out: {error}.") from None


def _value(node: ast.expr) -> Number:
    match node:
        case ast.Constant(value=value) if type(value) in (int, float):
            result: Any = value
        case ast.Name(id=name) if name in _CONSTANTS:
            result = _CONSTANTS[name]
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            result = _OPERATORS[type(op)](_value(operand))
        case ast.BinOp(op=op, left=left, right=right) if type(op) in _OPERATORS:
            result = _OPERATORS[type(op)](_value(left), _value(right))
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name in _FUNCTIONS:
            result = _FUNCTIONS[name](*map(_value, arguments))
        case ast.BinOp(op=ast.BitXor()):
            raise ToolError("Write ** for a power.")
        case _:
            raise ToolError(f"{ast.unparse(node)[:100]!r} is not arithmetic.")
    if not isinstance(result, int | float):
        raise ToolError("The result is not a real number.")
    if result.bit_length() > MAX_BITS if isinstance(result, int) else not math.isfinite(result):
        raise OverflowError
    return result
