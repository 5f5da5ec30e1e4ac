"""Resources, a tool's own time, cancellation and broken files, on two workers."""

from pathlib import Path
from time import monotonic

import pytest

from tests.support.deployment import QUICK, call, team
from tests.support.waiting import until

pytestmark = pytest.mark.long

FILES = {
    "tools/limited.py": (Path(__file__).parents[1] / "support/limited_tools.py").read_text(),
    "tools/exits.py": "import sys\nsys.exit(1)\n",
    "tools/lacks.py": "\nimport no_such_package\n",
}


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    return deploy_for_module(
        *("orchestrator", "review", "gateway", "tools", "tools"),
        configuration={"permissions": {"tools": {"*": "allow"}}, "secrets": ["BANK_KEY"]},
        files=FILES,
        environment=QUICK | {"ROUNDEL_TOOL_SLOTS": "2", "BANK_KEY": "the-banks-key"},
    )


def start(roundel, tool, **args):
    return roundel.client.runs.start(team(call(tool, **args)))


def in_hand(roundel):
    return sum(worker.metric("roundel_tool_calls_in_hand") for worker in roundel.of("tools"))


def test_files_that_fail_to_import_are_reported_by_name_and_the_others_serve(roundel):
    problems = {entry["problem"].partition(" ")[0] for entry in roundel.logged("error")}
    assert (problems, start(roundel, "echo", value=1).result(30)) == ({"tools/exits.py:2:", "tools/lacks.py:2:"}, 1)


def test_writes_to_one_path_exclude_each_other_across_runs_and_workers_however_it_is_spelt(roundel):
    runs = [start(roundel, "add_one", path=path) for path in ("count", "./count") * 10]
    assert sorted(run.result(60) for run in runs) == list(range(1, 21))
    assert len({entry["pid"] for entry in roundel.ledger(tool="add_one")}) == 2


def test_calls_that_wait_for_a_resource_hold_no_slot_and_can_be_cancelled(roundel):
    holder = start(roundel, "add_one", path="held", gate="held")
    until(lambda: roundel.ledger(holder))
    waiting = [start(roundel, "add_one", path="held") for _ in range(6)]
    assert start(roundel, "add_one", path="another").result(30) == 1
    assert roundel.ended(waiting[0].cancel()).status == "cancelled"
    roundel.open_gate("held")
    assert (sorted(run.result(30) for run in waiting[1:]), roundel.ledger(waiting[0])) == ([2, 3, 4, 5, 6], [])


def test_a_write_that_outran_its_own_time_keeps_its_resource_until_it_really_ends(roundel):
    first = start(roundel, "transfer", account="a", gate="outran")
    (review,) = roundel.pending(first)
    until(lambda: in_hand(roundel) == 0)
    second = start(roundel, "transfer", account="a")
    until(lambda: in_hand(roundel) == 1)
    assert start(roundel, "transfer", account="b").result(30) == "transferred"
    assert (roundel.ledger(second), "0.3 s (its `timeout_seconds`)" in review.model_dump_json()) == ([], True)
    roundel.open_gate("outran")
    assert (first.result(30), second.result(30)) == ("transferred", "transferred")


def test_a_write_that_cannot_tell_is_put_to_its_hook_and_then_to_a_person(roundel):
    found, undone, unknown = (roundel.run(team(call("wire", found=it))) for it in ("the receipt", "nothing", None))
    assert (found.output, undone.output, unknown.reviews[0].kind) == ("the receipt", "wired", "unknown_outcome")
    assert [len(roundel.ledger(run)) for run in (found, undone, unknown)] == [1, 2, 1]


@pytest.mark.parametrize(
    ("member", "sign"), [(call("until_told"), "told"), (call("look_async", gate="never"), "look_async stopped")]
)
def test_cancellation_reaches_a_running_tool_within_a_second(roundel, member, sign):
    run = roundel.client.runs.start(team(member))
    until(lambda: roundel.ledger(run))
    began = monotonic()
    run.cancel()
    until(lambda: roundel.ledger(run, sign))
    assert monotonic() - began < 1


def test_what_a_tool_prints_is_scrubbed(roundel):
    start(roundel, "chatter").result(30)
    assert "The key is ***" in "".join(worker.log.read_text() for worker in roundel.of("tools"))


def test_a_dead_workers_resource_is_freed(roundel):
    holder = start(roundel, "add_one", path="orphan", gate="never")
    pid = until(lambda: roundel.ledger(holder))[0]["pid"]
    next(worker for worker in roundel.of("tools") if worker.popen.pid == pid).kill()
    assert start(roundel, "add_one", path="orphan").result(30) == 1
    assert (roundel.pending(holder)[0].kind, len(roundel.ledger(holder))) == ("unknown_outcome", 1)


def test_an_async_tool_that_blocks_for_ever_does_not_take_the_other_async_tools_with_it(roundel):
    assert roundel.run(team(call("block", gate="never"))).error.code == "tool_timeout"
    assert start(roundel, "echo", value="alive").result(30) == "alive"


def test_a_call_that_waits_too_long_for_its_resource_fails_without_running(roundel):
    for worker in roundel.of("tools"):
        worker.kill()
    roundel.start("tools", ROUNDEL_RESOURCE_SECONDS="0.3")
    holder = start(roundel, "add_one", path="busy", gate="never")
    until(lambda: roundel.ledger(holder))
    run = roundel.run(team(call("add_one", path="busy")))
    assert (run.error.code, roundel.ledger(run)) == ("resource_busy", [])
