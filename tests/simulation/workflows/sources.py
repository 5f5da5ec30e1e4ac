"""Spells a program out as a user would: a file of `@workflow` functions, and the documents of its teams."""

import re

from tests.simulation.workflows.programs import DEFINITIONS

FAR_SECONDS = 300 * 86400
"""A timeout that the simulated clock never reaches."""

_HEAD = """
import asyncio
from contextlib import suppress

from roundel import Rejected, WorkflowContext, WorkflowError, workflow


def echo(value: str) -> str:
    return value


async def settle(*branches):
    for result in await asyncio.gather(*branches, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result

"""


def python_of(program):
    lines = [_HEAD]
    for node in (each for each in program.walk() if each.kind == "workflow"):
        head = f"async def {node.name}(ctx: WorkflowContext, at: str) -> None:"
        lines += ["@workflow", head, *_inside(node.parts[0], "{at}"), ""]
    return "\n".join(lines)


def teams_of(program):
    return [_team(node) for node in program.walk() if node.kind in ("sequential", "parallel")]


def _inside(node, at):
    return [f"    {line}" for line in _lines(node, at)]


def _call(tool, at, who):
    """A result names its call, so one that reaches the wrong `await` pauses the run."""
    return f'assert (await ctx.call("{tool}", at=f"{at}", who="{who}")).startswith(f"{tool} {at} {who} ")'


def _lines(node, at):
    name, how, parts = node.name, node.how, node.parts
    match node.kind:
        case "call":
            return [_call(name, at, how)]
        case "block":
            return [line for part in parts for line in _lines(part, at)]
        case "raise":
            return ['raise WorkflowError("It went wrong.")']
        case "sleep":
            return [f"await {'ctx' if how == '5' else 'asyncio'}.sleep({how})"]
        case "step":
            return ['drawn = f"{ctx.uuid()} {ctx.random()} {ctx.now()}"', "assert await ctx.step(echo, drawn) == drawn"]
        case "review":
            return [f'await ctx.review("{name} {how}")']
        case "wait":
            wait = f'await ctx.wait_for("{how}", key="{name}", timeout={FAR_SECONDS if how == "comes" else 15})'
            late = _inside(parts[0], at) if parts else ["    pass"]
            return ["try:", f'    assert {wait} == "{name}"', "except TimeoutError:", *late]
        case "except" | "except Rejected" | "finally":
            clause = "except WorkflowError" if node.kind == "except" else node.kind
            return ["try:", *_inside(parts[0], at), f"{clause}:", *_inside(parts[1], at)]
        case "timeout":
            body = [f"    {line}" for line in _inside(parts[0], at)]
            return ["with suppress(TimeoutError):", "    async with asyncio.timeout(10):", *body]
        case "loop":
            return [f"for {name} in range({how}):", *_inside(parts[0], f"{at}/{{{name}}}" if node.has_a_saga else at)]
        case "saga":
            at = f"{at}/{name}"
            witnesses = [f"    {_call('look', at, 'end')}", _call("look", at, "past")] if how else []
            return ["async with ctx.saga():", *_inside(parts[0], at), *witnesses]
        case "gather" | "settle":
            turns = ", ".join(f"{each}={each}" for each in re.findall(r"{(\w+)}", at))  # A branch may outlive its turn.
            branches = {f"{name}_{nth}": _inside(part, at) for nth, part in enumerate(parts)}
            defined = [line for each, body in branches.items() for line in (f"async def {each}({turns}):", *body)]
            function = "asyncio.gather" if node.kind == "gather" else "settle"
            return [*defined, f"await {function}({', '.join(f'{each}()' for each in branches)})"]
    assert node.kind in DEFINITIONS
    return [f'await ctx.run("{name}", f"{at}")']


def _team(node):
    at = "${input}" + (f"/{node.name}" if node.how else "")
    members = [{"id": f"m{nth}", **_member(part, at)} for nth, part in enumerate(node.parts)]
    return {"kind": "team", "name": node.name, "strategy": node.kind, "compensate": bool(node.how), "members": members}


def _member(node, at):
    match node.kind:
        case "call":
            return {"tool": node.name, "args": {"at": at, "who": node.how}}
        case "sleep":
            return {"sleep": int(node.how)}
        case "review":
            return {"review": f"{node.name} {node.how}"}
    return {"workflow" if node.kind == "workflow" else "team": node.name, "input": at}
