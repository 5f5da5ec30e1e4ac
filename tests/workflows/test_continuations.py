"""A workflow's code is given a step's output before the log has it. Only what the log then records may count."""

import pytest

from tests.support.waiting import until
from tests.workflows.test_workflows import replays

FILES = {
    "tools/dice.py": """
from secrets import token_hex

from ledger_tools import pass_through, record
from roundel import ToolContext, tool

@tool(effect="read")
def roll(ctx: ToolContext, gate: str | None = None) -> str:
    record("roll", ctx, value=(value := token_hex(8)))
    pass_through(gate)
    return value

@tool
def stake(ctx: ToolContext, on: list[str]) -> list[str]:
    record("stake", ctx, on=on)
    return on
""",
    "workflows/games.py": """
from secrets import token_hex

from dice import roll, stake
from roundel import workflow

@workflow
async def game(ctx, gate: str | None = None) -> list[str]:
    seen = [await ctx.call(roll), await ctx.call(roll, gate=gate), ctx.now().isoformat()]
    seen += [await ctx.step(token_hex), ctx.now().isoformat(), await ctx.call(roll)]
    await ctx.call(stake, on=seen)
    return await ctx.call(stake, on=seen)
""",
}
MISHAPS = """
import os

from roundel_contracts.problems import Unavailable
from roundel_orchestrator.effects.dispatcher import Dispatcher
from roundel_store.log import Log

def once(name):
    if due := os.path.exists(gate := f"{os.environ['LEDGER']}/gate-{name}"):
        os.unlink(gate)
    return due

def take(self, message, take=Dispatcher.take_tool_answers):
    if not (b'"ended_at"' in message.data and once("lose-the-answer")):
        take(self, message)

async def append(self, stream, head, events, append=Log.append, **options):
    if events[0].time != events[-1].time and once("fail-the-commit"):
        for event in events:  # A worker that is asked again reads another value.
            FORGOTTEN.add((stream.name, getattr(event.data, "request_seq", None)))
        raise Unavailable("Postgres is away.")
    return await append(self, stream, head, events, **options)

async def record(self, command, record=Dispatcher.record_tool_answer):
    if not (command.continued and (command.run, command.request_seq) in FORGOTTEN):
        return await record(self, command)

FORGOTTEN = set()
Dispatcher.take_tool_answers, Dispatcher.record_tool_answer, Log.append = take, record, append
"""


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    roundel = deploy_for_module(configuration={"permissions": {"tools": {"stake": "allow"}}}, files=FILES)
    roundel.start("dev", **roundel.patched(MISHAPS))
    roundel.run("game")  # Its processes are there from now on.
    return roundel


def rests_on_the_log(roundel, run):
    """Check that a run's writes were made once each, with its steps' outputs and times as they are recorded."""
    run = roundel.ended(run)
    first, second, token, third = run.steps[1:5]
    logged = [first.output, second.output, second.ended_at.isoformat(), token.output, token.ended_at.isoformat()]
    assert run.output == [*logged, third.output]
    assert [each["arguments"]["on"] for each in roundel.ledger(run, "stake")] == [run.output] * 2
    times = [time for (time,) in roundel.sql("SELECT time FROM roundel.events WHERE stream = $1 ORDER BY seq", run.id)]
    assert times == sorted(times)
    replays(roundel, run)


def test_an_outcome_shares_its_commit_with_the_next_request(roundel):
    def shared_commits():
        rests_on_the_log(roundel, run := roundel.run("game"))
        both = "SELECT FROM roundel.events WHERE stream = $1 GROUP BY xmin::text HAVING count(DISTINCT time) = 2"
        return len(roundel.sql(both, run.id))

    until(lambda: shared_commits() == 5)  # Not that of the step before a tool is first named, nor if a worker is slow.


@pytest.mark.parametrize("mishap", ["lose-the-answer", "fail-the-commit"])
def test_an_output_that_the_code_was_given_and_the_log_was_not_is_forgotten(roundel, mishap):
    roundel.open_gate(mishap)
    rests_on_the_log(roundel, run := roundel.client.runs.start("game"))
    assert len(roundel.ledger(run, "roll")) > 3


@pytest.mark.parametrize("resumes_first", [True, False])
def test_a_pause_during_a_step_is_heeded(roundel, resumes_first):
    run = roundel.client.runs.start("game", gate := f"rolling-{resumes_first}")
    until(lambda: len(roundel.ledger(run)) == 2)
    run.pause()
    if resumes_first:
        run.resume()
    roundel.open_gate(gate)
    if not resumes_first:
        assert (run.wait(60).status, len(roundel.client.runs.get(run.id).steps)) == ("paused", 3)
        run.resume()
    rests_on_the_log(roundel, run)


def test_a_fork_at_a_write_takes_the_same_time_and_so_repeats_nothing(roundel):
    run = roundel.run("game")
    request = next(each for each in roundel.events(run, "tool.requested")[::-1] if each["data"]["tool"] == "stake")
    fork = roundel.ended(run.fork(at=request["seq"]))
    assert (fork.output, roundel.ledger(fork)) == (run.output, [])
