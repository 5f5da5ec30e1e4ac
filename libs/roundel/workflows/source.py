"""What a workflow's own source says: whether it keeps a review's value, and whether it names `Rejected`."""

import ast
import asyncio
import linecache
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from types import FrameType

_RUNTIME = (str(Path(__file__).parent), str(Path(asyncio.__file__).parent))
_CATCH_A_REJECTION = {"Rejected", "WorkflowError", "Exception", "BaseException"}


def is_kept(frame: FrameType | None) -> bool:
    """Whether the code goes on to use the value of the step that a frame is making. False if that is not known."""
    around = _around(frame, frame.f_lineno) if frame else []
    match around[-1] if around else None:
        case ast.Return() if frame:  # To its caller; or else as the result of a task, or of the workflow.
            caller = frame.f_back
            return not caller or caller.f_code.co_filename.startswith(_RUNTIME) or is_kept(caller)
        case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target) as statement:
            return _is_read(target, statement, around)
        case ast.If(test=test) | ast.While(test=test):
            return any(isinstance(each, ast.NamedExpr) for each in ast.walk(test))
        case ast.Expr(value=ast.Await(value=ast.Call(func=ast.Attribute(attr="call" | "run")))):
            return True
        case other:
            return isinstance(other, ast.AugAssign | ast.For | ast.Match)


def is_bare_call(frame: FrameType) -> bool:
    """Whether a frame is in a statement that drops the results of its `ctx.call`s: one of them, or a `gather`."""
    return any(map(_drops_results, _around(frame, frame.f_lineno)[-1:]))


@lru_cache(1024)
def _drops_results(statement: ast.AST) -> bool:
    match statement:
        case ast.Expr(value=ast.Await(value=ast.Call(func=ast.Attribute(attr="call" | "gather")) as call)):
            return not any(isinstance(each, ast.Await) for each in ast.walk(call))
        case _:
            return False


def _is_read(target: ast.expr, statement: ast.stmt, around: list[ast.AST]) -> bool:
    """Whether a name that a statement sets is used later, other than by being awaited for nothing."""
    if not isinstance(target, ast.Name):
        return True
    scope = next((it for it in reversed(around) if isinstance(it, ast.AsyncFunctionDef | ast.FunctionDef)), statement)
    loops = (it.lineno for it in around if isinstance(it, ast.For | ast.While))
    since, nodes = next(loops, (statement.end_lineno or 0) + 1), list(ast.walk(scope))
    idle = [it.value.value for it in nodes if isinstance(it, ast.Expr) and isinstance(it.value, ast.Await)]
    uses = (it for it in nodes if isinstance(it, ast.Name) and it.id == target.id and isinstance(it.ctx, ast.Load))
    is_shared = any(target.id in it.names for it in nodes if isinstance(it, ast.Nonlocal))
    return is_shared or any(it.lineno >= since and it not in idle for it in uses)


def is_named(error: BaseException) -> bool:
    """Whether a rejection has been caught by name, or tested for. A `finally` on its way there does not count."""
    if vars(error).get("noticed") or not (caught := error.__traceback__):
        return bool(vars(error).get("noticed"))
    frame, line = caught.tb_frame, caught.tb_lineno
    for node in reversed(_around(frame, line)):
        if isinstance(node, ast.Try | ast.TryStar) and _holds(node.body, line):
            for names in (_names(each.type) if each.type else {"BaseException"} for each in node.handlers):
                if names & _CATCH_A_REJECTION:
                    return "Rejected" in names
            if _holds(node.finalbody, frame.f_lineno):
                return False
        elif isinstance(node, ast.With) and (names := set().union(*map(_names, node.items))) & _CATCH_A_REJECTION:
            return "Rejected" in names
    return False


def _around(frame: FrameType, line: int) -> list[ast.AST]:
    """The statements that hold a line, from the outside in."""
    return _statements_at("".join(linecache.getlines(frame.f_code.co_filename)), line)


_parsed = lru_cache(64)(ast.parse)


@lru_cache(1024)
def _statements_at(source: str, line: int) -> list[ast.AST]:
    def inwards(node: ast.AST) -> Iterator[ast.AST]:
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.stmt):
                yield from inwards(child) if isinstance(child, ast.ExceptHandler | ast.match_case) else ()
            elif _holds([child], line):
                yield from (child, *inwards(child))

    return list(inwards(_parsed(source)))


def _holds(statements: list[ast.stmt], line: int) -> bool:
    return any(each.lineno <= line <= (each.end_lineno or each.lineno) for each in statements)


def _names(node: ast.AST) -> set[str]:
    return {getattr(each, "id", None) or getattr(each, "attr", "") for each in ast.walk(node)}
