"""Reads a workflow's source, to learn what it does with a review's value and whether it names `Rejected`."""

import ast
import asyncio
import linecache
from collections.abc import Callable, Iterator
from functools import lru_cache
from inspect import ismodule, unwrap
from pathlib import Path
from types import FrameType
from typing import TypeAlias

_RUNTIME = (str(Path(__file__).parent), str(Path(asyncio.__file__).parent))
_CATCHES_REJECTED = {"Rejected", "WorkflowError", "Exception", "BaseException"}
_ASSIGNMENTS = ast.Assign | ast.AnnAssign | ast.AugAssign
_FLOWS = _ASSIGNMENTS | ast.Expr
_FUNCTIONS = ast.AsyncFunctionDef | ast.FunctionDef | ast.Lambda

_Path: TypeAlias = tuple[str, ...]


def is_kept(frame: FrameType | None) -> bool:
    """Whether the code goes on to use the value of the step that a frame is making. False if that is not known."""
    around = _enclosing_statements(frame, frame.f_lineno) if frame else []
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


def keeps_original(frame: FrameType, workflow: Callable[..., object]) -> bool:
    """Whether the code may go on to read the value that a frame puts to review, what that was computed from, or
    what was computed from it. True if that is not known."""
    around = _enclosing_statements(frame, frame.f_lineno)
    scope = next((it for it in reversed(around) if isinstance(it, ast.AsyncFunctionDef)), None)
    calls = (it for it in ast.walk(around[-1]) if isinstance(it, ast.Call)) if scope else ()
    reviews = [it for it in calls if getattr(it.func, "attr", "") == "review"]
    if scope is None or not reviews:
        return True
    statement, code = around[-1], frame.f_code
    assert isinstance(statement, ast.stmt)
    data = (name for name, it in frame.f_globals.items() if not (callable(it) or ismodule(it)))
    contexts = {_path_of(call.func)[:-1] for call in reviews} - {()}
    variables = {*code.co_varnames, *code.co_cellvars, *code.co_freevars, *data}
    shown = (it for call in reviews for it in (*call.args[1:], *(k for k in call.keywords if k.arg == "value")))
    held = {path for each in shown for path in _paths_read(each) if path[0] in variables}
    earlier = [it for it in ast.walk(scope) if isinstance(it, _FLOWS) and it.lineno < statement.lineno]
    flows = [_flow(it, variables, contexts) for it in sorted(earlier, key=lambda it: it.lineno)]
    for made, used in reversed(flows):
        held |= used if _overlap(made, held) else set()
    for made, used in flows:
        held |= made if _overlap(used, held) else set()
    outer = {*code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], *code.co_freevars}
    if code is not getattr(unwrap(workflow), "__code__", None) and any(path[0] in outer for path in held):
        return True  # Its caller has it too.
    replaced = _names_set(statement) if isinstance(statement, _ASSIGNMENTS) else set()
    loops = (it.body[0].lineno for it in around if isinstance(it, ast.For | ast.While))
    since = next(loops, (getattr(statement, "end_lineno", 0)) + 1)
    closures = (it for it in ast.walk(scope) if isinstance(it, _FUNCTIONS) and it is not scope)
    later = {*_paths_read(scope, since, statement), *(path for it in closures for path in _paths_read(it))}
    return _overlap({path for path in later if path[:1] not in replaced}, held)


def _flow(statement: ast.stmt, variables: set[str], contexts: set[_Path]) -> tuple[set[_Path], set[_Path]]:
    """What a statement may change, and what it reads to do so. A step's result depends on the step's arguments."""
    used = {path for path in _paths_read(statement) if path[0] in variables} - contexts
    match statement:
        case ast.Expr(value=ast.Await(value=ast.Call(func=method))) if _path_of(method)[:-1] in contexts:
            return set(), used  # A step gets copies of its arguments.
        case ast.Expr():
            return used, used  # Any other call may change its object or its arguments.
    targets = (it for it in ast.walk(statement) if isinstance(getattr(it, "ctx", None), ast.Store))
    holders = (it.value for it in targets if isinstance(it, ast.Attribute | ast.Subscript))
    return _names_set(statement) | {path for it in holders for path in _paths_read(it)}, used


def _paths_read(node: ast.AST, since: int = 0, but: ast.AST | None = None) -> Iterator[_Path]:
    """The paths that a node reads, such as `("case", "cents")`. A method call reads its whole object."""
    if path := _path_of(node):
        yield from (path,) if getattr(node, "lineno", 0) >= since else ()
    elif node is not but:
        for child in ast.iter_child_nodes(node):
            is_a_method = isinstance(node, ast.Call) and child is node.func
            yield from _paths_read(
                child.value if is_a_method and isinstance(child, ast.Attribute) else child, since, but
            )


def _path_of(node: ast.AST) -> _Path:
    match node:
        case ast.Name(id=name, ctx=ast.Load()):
            return (name,)
        case ast.Attribute(value=holder, attr=key) | ast.Subscript(value=holder, slice=ast.Constant(value=str(key))):
            return (*path, key) if (path := _path_of(holder)) else ()
    return ()


def _names_set(node: ast.AST) -> set[_Path]:
    return {(it.id,) for it in ast.walk(node) if isinstance(it, ast.Name) and isinstance(it.ctx, ast.Store)}


def _awaits(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Await) for each in ast.walk(node))


def _overlap(some: set[_Path], others: set[_Path]) -> bool:
    return any(one[: len(other)] == other[: len(one)] for one in some for other in others)


def is_bare_call(frame: FrameType) -> bool:
    """Whether a frame is in a statement that drops the results of its `ctx.call`s: one of them, or a `gather`."""
    return any(map(_drops_results, _enclosing_statements(frame, frame.f_lineno)[-1:]))


@lru_cache(1024)
def _drops_results(statement: ast.AST) -> bool:
    match statement:
        case ast.Expr(value=ast.Await(value=ast.Call(func=ast.Attribute(attr="call" | "gather")) as call)):
            return not _awaits(call)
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
    for node in reversed(_enclosing_statements(frame, line)):
        if isinstance(node, ast.Try | ast.TryStar) and _holds(node.body, line):
            for names in (_names(each.type) if each.type else {"BaseException"} for each in node.handlers):
                if names & _CATCHES_REJECTED:
                    return "Rejected" in names
            if _holds(node.finalbody, frame.f_lineno):
                return False
        elif isinstance(node, ast.With) and (names := set().union(*map(_names, node.items))) & _CATCHES_REJECTED:
            return "Rejected" in names
    return False


def _enclosing_statements(frame: FrameType, line: int) -> list[ast.AST]:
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
