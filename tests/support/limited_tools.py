"""Tools with a resource or a time of their own. A project gets them beside `ledger_tools.py`."""

import time

from ledger_tools import executions, pass_through, record

from roundel import NOT_DONE, ToolContext, UnknownOutcome, tool


@tool(resource=lambda ctx, path: ctx.path(path, write=True))
def add_one(path: str, ctx: ToolContext, gate: str | None = None):
    """Loses counts unless its calls exclude each other."""
    record("add_one", ctx)
    file = ctx.path(path, write=True)
    count = int(file.read_text()) if file.exists() else 0
    pass_through(gate, 0.02)
    file.write_text(str(count + 1))
    return count + 1


@tool(resource="account", timeout_seconds=0.3)
def transfer(account: str, ctx: ToolContext, gate: str | None = None):
    record("transfer", ctx)
    pass_through(gate)
    return "transferred"


@tool(effect="read", timeout_seconds=0.3)
async def block(ctx: ToolContext, gate: str):
    record("block", ctx)
    pass_through(gate)


@tool
def until_told(ctx: ToolContext):
    record("until_told", ctx)
    while not ctx.cancelled:
        time.sleep(0.01)
    record("told", ctx)


@tool
def wire(ctx: ToolContext, found: str | None = None):
    record("wire", ctx)
    if executions("wire", ctx) == 1:
        raise UnknownOutcome("The bank hung up.")
    return "wired"


@wire.reconcile
def was_it_wired(found: str | None = None):
    return NOT_DONE if found == "nothing" else found


@tool(effect="read")
def chatter(ctx: ToolContext):
    print("The key is", ctx.secret("BANK_KEY"), flush=True)
