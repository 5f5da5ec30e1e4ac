"""What a workflow's own source says: whether it keeps a review's value, and whether it names `Rejected`."""

import ast
import linecache
from collections.abc import Iterator
from functools import lru_cache
from types import FrameType

_CATCH_A_REJECTION = {"Rejected", "WorkflowError", "Exception", "BaseException"}


def is_discarded(frame: FrameType) -> bool:
    """True if a frame is in a statement whose value nothing takes, or if that is not known."""
    statements = [node for node in _around(frame, frame.f_lineno) if isinstance(node, ast.stmt)]
    return not statements or isinstance(statements[-1], ast.Expr)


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


@lru_cache(1024)
def _statements_at(source: str, line: int) -> list[ast.AST]:
    def inwards(node: ast.AST) -> Iterator[ast.AST]:
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.stmt):
                yield from inwards(child) if isinstance(child, ast.ExceptHandler | ast.match_case) else ()
            elif _holds([child], line):
                yield from (child, *inwards(child))

    return list(inwards(ast.parse(source)))


def _holds(statements: list[ast.stmt], line: int) -> bool:
    return any(each.lineno <= line <= (each.end_lineno or each.lineno) for each in statements)


def _names(node: ast.AST) -> set[str]:
    return {getattr(each, "id", None) or getattr(each, "attr", "") for each in ast.walk(node)}
