"""The tools of the tests' projects. Each execution is written to a ledger outside Roundel.

A tool with a `gate` waits until the test opens it, by making a file.
"""

import asyncio
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

from roundel import NOT_DONE, ToolContext, tool

FOLDER = Path(os.environ.get("LEDGER", "."))
LEDGER = FOLDER / "ledger.jsonl"
WORKER = int(Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(") ")[2].split()[1]) if os.getppid() else 0
"""The id of the worker's process. This file is imported by a child of its first child."""


def record(name, ctx, **arguments):
    entry = {"tool": name, "key": ctx.idempotency_key, "run": ctx.run_id, "pid": WORKER, "arguments": arguments}
    with LEDGER.open("ab", buffering=0) as ledger:
        ledger.write(json.dumps(entry).encode() + b"\n")


def executions(name, ctx):
    lines = LEDGER.read_text().splitlines() if LEDGER.exists() else []
    return sum(f'"{name}", "key": "{ctx.idempotency_key}"' in line for line in lines)


def is_shut(gate):
    return gate is not None and not (FOLDER / f"gate-{gate}").exists()


def pass_through(gate, seconds=0.0):
    time.sleep(seconds)
    while is_shut(gate):
        time.sleep(0.02)


@tool(effect="read")
async def echo(value: Any = None):
    return value


@tool(effect="read")
def filler(size: int):
    return "x" * size


@tool(effect="read")
def look(ctx: ToolContext, gate: str | None = None, seconds: float = 0):
    record("look", ctx)
    pass_through(gate, seconds)
    return "seen"


@tool(effect="read")
async def look_async(ctx: ToolContext, gate: str | None = None, seconds: float = 0, block: bool = False):
    record("look_async", ctx)
    try:
        time.sleep(seconds) if block else await asyncio.sleep(seconds)
        while is_shut(gate):
            await asyncio.sleep(0.02)
    except asyncio.CancelledError:
        record("look_async stopped", ctx)
        raise
    return "seen"


@tool(effect="read")
def flaky(ctx: ToolContext, failures: int):
    record("flaky", ctx)
    if LEDGER.read_text().count(ctx.run_id) <= failures:
        raise ConnectionError("try again")
    return "worked"


@tool(effect="read")
def misbehave(how: str, ctx: ToolContext):
    odd = "nul\0 lone\ud800 literal\\u0000"
    if how == "raise":
        raise ValueError(odd)
    if how == "exit":
        sys.exit(3)
    if how == "crash":
        record("misbehave", ctx)
        os._exit(1)
    if how == "leak":
        raise RuntimeError(f"refused {ctx.secret('PAYMENTS_KEY')}")
    return {odd: [odd]}


@tool(effect="idempotent")
def upsert(ctx: ToolContext, gate: str | None = None, seconds: float = 0):
    record("upsert", ctx)
    pass_through(gate, seconds)
    return "upserted"


@tool(effect="write")
def send_email(ctx: ToolContext, to: str = "someone", gate: str | None = None, seconds: float = 0):
    record("send_email", ctx, to=to)
    pass_through(gate, seconds)
    return f"sent to {to}" + (", though told to stop" if ctx.cancelled else "")


@tool(effect="write")
def refund(order: str, cents: int, ctx: ToolContext, seconds: float = 0):
    record("refund", ctx, order=order, cents=cents)
    pass_through(None, seconds)
    return f"refunded {cents} for {order}"


@tool(effect="write")
def pay(ctx: ToolContext, before: str | None = None, after: str | None = None, seconds: float = 0):
    if before:
        record("pay began", ctx)
    pass_through(before)
    record("pay", ctx)
    pass_through(after, seconds)
    return "paid"


@pay.reconcile
def was_it_paid(ctx: ToolContext, before=None, after=None, seconds=0):
    return "found paid" if executions("pay", ctx) else NOT_DONE
