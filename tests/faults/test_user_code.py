"""Users' code that exits or hangs, beside code that does not."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.deployment import call, team
from tests.support.waiting import until

HARM = """
import ctypes, os, re, time
from os import _exit, abort

def harm(how):
    if how == "exit":
        os._exit(3)
    if how == "imported exit":
        _exit(3)
    if how == "abort":
        abort()
    if how == "segfault":
        ctypes.string_at(0)
    if how == "gil":
        re.match("(a+)+$", "a" * 80 + "b")
    if how == "sleep":
        time.sleep(10**6)
    hoard = b""
    while how == "memory":
        hoard = hoard, b"x" * 10**7
        time.sleep(0.01)
    while how == "spin":
        pass
    return "harmless"
"""
TOOLS = """
from typing import Annotated
from pydantic import AfterValidator
from _harm import harm
from ledger_tools import pass_through, record
from roundel import ToolContext, tool

STOCK = []

@tool(effect="read", timeout_seconds=2)
def bad_read(how: str):
    return harm(how)

@tool(effect="read", timeout_seconds=2)
async def bad_async_read(how: str):
    return harm(how)

@tool(timeout_seconds=2)
def bad_write(how: str, ctx: ToolContext):
    record("bad_write", ctx)
    return harm(how)

@tool(timeout_seconds=2)
async def bad_async_write(how: str, ctx: ToolContext):
    record("bad_write", ctx)
    return harm(how)

@tool(effect="read", timeout_seconds=2)
def bad_arguments(how: Annotated[str, AfterValidator(harm)]):
    return how

@tool(effect="read", timeout_seconds=0.1)
def brief(how: str):
    return harm(how)

@tool
def stock(item: int, ctx: ToolContext, gate: str | None = None):
    record("stock", ctx)
    pass_through(gate, 0.05)
    STOCK.append(item)

@tool(effect="read", timeout_seconds=2)
def count(how: str = ""):
    harm(how)
    return len(STOCK)
"""
WORKFLOWS = """
from _harm import harm
from roundel import WorkflowContext, workflow

@workflow
async def risky(ctx: WorkflowContext, how: str, where: str):
    if where == "code":
        harm(how)
    await ctx.step(harm, how) if where == "step" else await ctx.call("send_email", gate=where)
    return "done"
"""
STRATEGY = """
from _harm import harm
from roundel.strategies import strategy

@strategy
def risky_strategy(team, task):
    harm(task.input)
    return team.run(team.members[0], task)
"""
FILES = {
    "tools/_harm.py": HARM,
    "tools/bad.py": TOOLS,
    "tools/exits.py": "import os\nos._exit(0)\n",
    "workflows/risky.py": WORKFLOWS,
    "workflows/segfaults.py": "import ctypes\nctypes.string_at(0)\n",
    "strategies/risky_strategy.py": STRATEGY,
}
ALLOW = {"permissions": {"tools": {"*": "allow"}}}
LIMITS = {"ROUNDEL_STRATEGY_SECONDS": "2", "ROUNDEL_TOOL_MEMORY_MB": "200", "ROUNDEL_TOOL_SLOTS": "8"}


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    return deploy_for_module("dev", configuration=ALLOW, files=FILES, environment=LIMITS)


def beside_innocents(roundel, gate, guilty):
    """The guilty run, which began while a write and two reads were under way. Those succeed, the write once."""
    members = [call(tool, gate=gate) for tool in ("send_email", "look", "look_async")]
    innocent = roundel.client.runs.start(team(*members, strategy="parallel"))
    until(lambda: len(roundel.ledger(innocent)) >= 3)
    run = roundel.run(team(guilty))
    roundel.open_gate(gate)
    assert (roundel.ended(innocent).status, len(roundel.ledger(innocent, "send_email"))) == ("succeeded", 1)
    assert roundel.processes[0].is_ready()
    return run


@pytest.mark.long
def test_a_file_that_ends_its_importer_is_reported_and_the_others_serve(roundel):
    exits, segfaults = (entry["problem"] for entry in roundel.logged("error")[:2])
    assert exits == "tools/exits.py:1: The process that imported it exited with status 0."
    assert segfaults.startswith("workflows/segfaults.py:1: The process that imported it was ended by signal 11")


@pytest.mark.parametrize(
    ("tool", "how", "code", "words"),
    [
        ("bad_read", "exit", "tool_crashed", "the process that ran it exited with status 3"),
        ("bad_async_read", "segfault", "tool_crashed", "signal 11"),
        long("bad_arguments", "exit", "tool_crashed", "status 3"),
        long("bad_read", "memory", "tool_crashed", "ROUNDEL_TOOL_MEMORY_MB"),
        long("bad_arguments", "gil", "tool_timeout", "2 s"),
        *(
            long(tool, how, "tool_timeout", "2 s")
            for tool in ("bad_read", "bad_async_read")
            for how in ("gil", "sleep")
        ),
    ],
)
def test_a_read_that_exits_or_hangs_fails_alone(roundel, tool, how, code, words):
    error = beside_innocents(roundel, f"{tool}-{how}", call(tool, how=how)).error
    assert (error.code, words in error.message) == (code, True), error


@pytest.mark.parametrize(
    ("tool", "how", "words"),
    [
        ("bad_write", "exit", "status 3"),
        long("bad_async_write", "segfault", "signal 11"),
        long("bad_async_write", "sleep", "2 s"),
    ],
)
def test_a_write_that_exits_or_hangs_is_unknown_and_is_not_run_again(roundel, tool, how, words):
    run = beside_innocents(roundel, f"{tool}-{how}", call(tool, how=how))
    (review,) = run.reviews
    assert (review.kind, words in review.model_dump_json(), len(roundel.ledger(run))) == ("unknown_outcome", True, 1)


def test_tools_that_share_state_see_one_copy_and_an_exit_among_them_loses_nothing(roundel):
    slow = roundel.client.runs.start(team(call("stock", item=0, gate="stock")))
    until(lambda: roundel.ledger(slow))
    roundel.run(team(*[call("stock", item=nth) for nth in range(1, 6)], strategy="parallel"))
    for how in ("exit", "imported exit", "abort"):
        assert roundel.run(team(call("count", how=how))).error.code == "tool_crashed"
    roundel.open_gate("stock")
    assert (roundel.ended(slow).status, roundel.run(team(call("count"))).output) == ("succeeded", 6)


@pytest.mark.long
@pytest.mark.parametrize("how", ["gil", "segfault", "spin"])
def test_a_process_with_state_serves_again_after_a_call_has_wrecked_it(roundel, how):
    assert roundel.run(team(call("count", how=how))).error.code in ("tool_timeout", "tool_crashed")
    assert roundel.run(team(call("count"))).status == "succeeded"


@pytest.mark.long
def test_a_write_whose_shared_process_crashes_is_unknown_and_is_not_run_again(roundel):
    write = roundel.client.runs.start(team(call("stock", item=0, gate="never")))
    until(lambda: roundel.ledger(write))
    assert roundel.run(team(call("count", how="segfault"))).error.code == "tool_crashed"
    (review,) = roundel.pending(write)
    assert (review.kind, "shared with other calls" in review.model_dump_json()) == ("unknown_outcome", True)
    assert len(roundel.ledger(write)) == 1


@pytest.mark.long
def test_hung_reads_leave_no_process_behind(roundel):
    run = roundel.run(team({**call("brief", how="sleep"), "for_each": list(range(60)), "on_error": "continue"}))
    assert {each["data"]["error"]["code"] for each in roundel.events(run, "tool.failed")} == {"tool_timeout"}

    def threads():
        with suppress(OSError):  # One has just ended.
            return sum(len(list(Path(f"/proc/{pid}/task").iterdir())) for pid in roundel.processes[0].descendants())

    assert until(lambda: (threads() or 60) < 60) and roundel.run(team(call("look"))).status == "succeeded"


@pytest.mark.parametrize(
    ("how", "where"),
    [
        ("exit", "code"),
        ("segfault", "step"),
        long("segfault", "code"),
        long("gil", "code"),
        long("sleep", "code"),
        long("exit", "step"),
    ],
)
def test_a_workflow_that_exits_or_hangs_stops_its_own_run(roundel, how, where):
    innocent = roundel.client.runs.start("risky", {"how": "", "where": f"{how}-{where}"})
    until(lambda: roundel.ledger(innocent))
    run = roundel.run("risky", {"how": how, "where": where})
    roundel.open_gate(f"{how}-{where}")
    assert (innocent.result(30), len(roundel.ledger(innocent))) == ("done", 1)
    assert (run.paused_for or run.error).code == ("workflow_bug" if where == "code" else "tool_crashed"), run


@pytest.mark.parametrize("how", ["exit", long("gil")])
def test_a_strategy_that_exits_or_hangs_fails_its_own_team(roundel, how):
    risky = team(call("echo", value=1), strategy="risky_strategy")
    assert (roundel.run(risky, how).error.code, roundel.run(risky, "").output) == ("strategy_failed", 1)


@pytest.mark.long
def test_a_worker_whose_children_were_all_killed_starts_new_ones(roundel):
    for pid in roundel.processes[0].descendants():
        os.kill(pid, signal.SIGKILL)
    assert roundel.run(team(call("look"), call("upsert"), call("count"))).status == "succeeded"


def test_children_die_with_their_worker_even_if_they_hold_the_gil(roundel):
    run = roundel.client.runs.start(team(call("bad_write", how="gil")))
    until(lambda: roundel.ledger(run))
    children = roundel.processes[0].descendants()
    roundel.processes[0].kill()

    def is_running(pid):
        with suppress(OSError):
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"

    assert len(children) > 2 and until(lambda: not any(map(is_running, children)), 5)
