"""A project whose bank can be taken down, and with it whatever asks the bank."""

import secrets

import pytest

from roundel import Client
from tests.support.deployment import KEY, Deployment, call, new_database, script

BANK = """
from ledger_tools import FOLDER, record

from roundel import ToolContext, tool

def reach(bank):
    if (FOLDER / f"down-{bank}").exists():
        raise ConnectionError(f"The bank {bank} is down.")

@tool(effect="read")
def balance(ctx: ToolContext, bank: str):
    reach(bank)
    record("balance", ctx)
    return 7

@tool
def wire(ctx: ToolContext, bank: str):
    record("wire", ctx)
    reach(bank)
    return "wired"

@tool
def post(ctx: ToolContext, id: str):
    record("post", ctx, id=id)
    return id

@post.compensate
def unpost(id: str, ctx: ToolContext):
    record("unpost", ctx, id=id)
"""
FLOWS = """
import asyncio

from roundel import StepFailed, WorkflowContext, workflow

@workflow
async def settle(ctx: WorkflowContext, bank: str) -> list:
    first = await ctx.call("post", id=str(ctx.uuid()))
    await ctx.review("Settle?")
    found = await asyncio.gather(ctx.call("balance", bank=bank), ctx.call("echo", value=1))
    await ctx.call("balance", bank=f"{bank}-2")
    await ctx.call("post", id="twice")
    await ctx.call("post", id="twice")
    return [len(first), *found]

@workflow
async def saga(ctx: WorkflowContext, bank: str) -> None:
    try:
        async with ctx.saga():
            await ctx.call("post", id="given up")
            await ctx.call("misbehave", how="raise")
    except StepFailed:
        await ctx.call("post", id="before")
    await ctx.call("balance", bank=f"{bank}-0")
    async with ctx.saga():
        await ctx.call("post", id="inside")
        await ctx.call("balance", bank=bank)
"""
PAYS = [call("send_email", to="ada")]
CONFIGURATION = {
    "models": {
        "default": {"provider": "rules", "rules": [{"text": "Noted."}]},
        "cut-off": script(PAYS),
        "mailer": script(PAYS, "Done."),
        "refunder": script([call("refund", order="7", cents=5)], "Done."),
    },
    "permissions": {
        "tools": dict.fromkeys(("send_email", "wire", "post", "pay"), "allow"),
        "rules": [{"tool": "refund", "action": "ask", "review": {"exclude_requester": True}}],
    },
}
FILES = {"tools/bank.py": BANK, "workflows/flows.py": FLOWS}


@pytest.fixture(scope="package")
def roundel(tmp_path_factory, shared_postgres):
    with Deployment(tmp_path_factory.mktemp("roundel"), new_database(shared_postgres), CONFIGURATION, FILES) as it:
        it.start("dev")
        yield it
        assert it.logged("error") == []


@pytest.fixture
def client(roundel):
    """A client of an empty workspace."""
    workspace = roundel.client.workspaces.create(f"w{secrets.token_hex(4)}")
    client = Client(roundel.url, KEY, workspace.id, retry_seconds=0)
    client.workspace = workspace.id
    return client


class Bank:
    """A bank that is down until a test brings it up."""

    def __init__(self, roundel, name):
        self.name, self._file = name, roundel.folder / f"down-{name}"
        self._file.touch()
        self.balance = call("balance", bank=name)

    def up(self):
        self._file.unlink()


@pytest.fixture
def bank(roundel):
    return Bank(roundel, secrets.token_hex(4))
