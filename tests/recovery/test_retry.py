import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from roundel import Client
from roundel_testing.replay import Project
from tests.history.conftest import code_of
from tests.recovery.conftest import Bank
from tests.support.deployment import agent, call, team
from tests.support.waiting import until


def did(roundel, run):
    return [" ".join([it["tool"], *map(str, it["arguments"].values())]) for it in roundel.ledger(run)]


def approved(roundel, run):
    roundel.client.reviews.decide(roundel.pending(run)[0].id, "approve", on_behalf_of="zoe")
    return roundel.ended(run)


def replays(roundel, run):
    return Project(roundel.project).replay(run.export()).difference is None


def test_a_team_goes_on_from_its_failure_in_one_run_however_often_it_is_asked(roundel, bank):
    members = call("send_email", to="first"), {"review": "Well?"}, bank.balance, call("send_email", "last", to="last")
    run = approved(roundel, roundel.client.runs.start(team(*members), metadata={"customer": "ada"}))
    with ThreadPoolExecutor() as pool:
        (again,) = {each.id for each in pool.map(lambda _: run.retry(), range(5))}
    again = roundel.client.runs.get(again).wait(30)
    assert (run.status, again.status, again.error.step, did(roundel, again)) == ("failed", "failed", "team/balance", [])
    bank.up()
    last = again.retry().wait(30)
    assert (last.output, last.retry_of, last.metadata) == ("sent to last", again.id, {"customer": "ada"})
    assert (did(roundel, run), did(roundel, last)) == (["send_email first"], ["balance", "send_email last"])
    assert (run.retry(model="default").id, run.retry().retried_by, run.wait().retried_by) == (
        again.id,
        last.id,
        again.id,
    )
    listed = {it.id: (it.retry_of, it.retried_by) for it in roundel.client.runs.list()}
    assert (listed[run.id], listed[again.id]) == ((None, again.id), (run.id, last.id))
    assert (code_of(last.retry), replays(roundel, last)) == ("run_succeeded", True)
    assert last.fork(2).wait(30).output == "sent to last"


def test_the_retry_of_a_huge_run_is_listed_with_the_timer_that_it_inherits(roundel):
    run = roundel.client.runs.start(team(call("echo", value="${input}"), {"sleep": 1000}), "é" * 200_000)
    until(lambda: roundel.events(run, "timer.started"))
    retry = roundel.ended(run.cancel()).retry()
    (listed,) = (it for it in roundel.client.runs.list() if it.id == retry.id)
    assert (listed.status, listed.seq, listed.sleeping_for) == ("sleeping", retry.seq, retry.sleeping_for)
    again = roundel.ended(retry.cancel()).retry()
    assert again.cancel().steps[1].output == "é" * 200_000


@pytest.mark.long
def test_what_finished_beside_and_after_the_failure_is_kept(roundel, bank):
    items = {"tool": "balance", "for_each": ["a", bank.name, "b"], "args": {"bank": "${item}"}, "concurrency": 1}
    later = {"strategy": "sequential", "members": [{"sleep": 0.2}, {"agent": "mailer"}]}
    roundel.client.definitions.apply([agent("mailer", name="mailer")])
    run = roundel.run(team(items, later, strategy="parallel"))
    bank.up()
    retry = run.retry().wait(30)
    assert (run.status, retry.status, roundel.events(retry, "model.requested")) == ("failed", "succeeded", [])
    assert sorted(did(roundel, run) + did(roundel, retry)) == [*["balance"] * 3, "send_email ada"]


def test_an_agent_keeps_its_conversation_under_another_model(roundel):
    run = roundel.run(agent("cut-off"), "Write to Ada.")
    assert code_of(lambda: run.retry(model="none")) == "invalid_request"
    retry = run.retry(model="mailer").wait(30)
    assert (run.status, retry.output, did(roundel, retry)) == ("failed", "Done.", [])
    assert len(roundel.events(retry, "model.completed")) == 1


def test_a_write_that_raised_is_not_sent_again_unasked(roundel, bank):
    run = roundel.run(team(call("wire", bank=bank.name)))
    bank.up()
    retry = run.retry().wait(30)
    assert ([it.kind for it in retry.reviews], did(roundel, retry)) == (["repeat"], [])
    assert (approved(roundel, retry).output, did(roundel, retry)) == ("wired", ["wire"])


def test_a_cancelled_run_asks_again_for_its_starter_who_is_barred_as_the_retrier_is(roundel):
    ada, bob = (Client(roundel.url, roundel.key("member", name)["key"]) for name in ("ada", "bob"))
    run = ada.runs.start(agent("refunder")).wait(30)
    assert code_of(run.retry) == "run_open"
    retry = bob.runs.get(run.cancel().id).retry().wait(30).cancel()
    retry = bob.runs.get(retry.id).retry().wait(30)
    (review,) = roundel.pending(retry)
    assert (retry.started_by, review.requested_by, review.barred) == ("ada", "ada", ("bob",))
    assert [it["actor"] for it in roundel.events(retry, "run.forked")] == ["bob"]
    assert retry.id in [it.id for it in ada.runs.list(started_by="ada")]
    assert [code_of(lambda it=it: it.reviews.decide(review.id, "approve")) for it in (ada, bob)] == ["not_eligible"] * 2
    assert (approved(roundel, retry).output, did(roundel, retry)) == ("Done.", ["refund 7 5"])


def test_a_write_that_was_under_way_at_the_cancel_is_taken_over(roundel):
    run = roundel.client.runs.start(team(call("send_email", gate="retry"), call("echo", value=1)))
    until(lambda: roundel.ledger(run))
    with ThreadPoolExecutor() as pool:
        pool.submit(run.cancel)
        until(lambda: roundel.events(run, "step.interrupted"))
        roundel.open_gate("retry")
    retry = roundel.ended(run).retry().wait(30)
    assert (retry.output, did(roundel, retry)) == (1, [])


def test_a_rejection_is_asked_about_again_and_never_passed(roundel):
    run = roundel.run(team({"review": "Well?"}, call("send_email")))
    roundel.client.reviews.decide(roundel.pending(run)[0].id, "reject")
    retry = roundel.ended(run).retry().wait(30)
    assert (retry.status, did(roundel, retry)) == ("waiting", [])
    assert approved(roundel, retry).output == "sent to someone"


@pytest.mark.long
def test_a_timeout_begins_anew(roundel):
    run = roundel.run(team(call("send_email"), call("look_async", gate="slow"), timeout_seconds=1))
    roundel.open_gate("slow")
    retry = run.retry().wait(30)
    assert (run.error.code, retry.output, did(roundel, retry)) == ("timeout", "seen", ["look_async"])


@pytest.mark.long
def test_a_bad_input_fails_again_until_todays_definition_mends_it(roundel):
    def store(value):
        roundel.client.definitions.apply([team(call("send_email"), call("echo", value=value), name="mended")])

    store("${input.amount}")
    run = roundel.run("mended", {"cents": 5})
    again = run.retry().wait(30)
    store("${input.cents}")
    last = again.retry(latest=True).wait(30)
    assert (run.error.code, again.error.code, last.output) == ("bad_reference", "bad_reference", 5)
    assert did(roundel, again) + did(roundel, last) == []


def test_a_python_workflow_goes_on_and_so_does_its_retry(roundel, bank):
    second = Bank(roundel, f"{bank.name}-2")
    run = approved(roundel, roundel.client.runs.start("settle", bank.name))
    bank.up()
    again = run.retry().wait(30)
    second.up()
    last = again.retry().wait(30)
    assert (again.status, did(roundel, again)) == ("failed", ["balance"])
    assert (last.output, did(roundel, last)) == ([36, 7, 1], ["balance", "post twice", "post twice"])
    assert replays(roundel, last)


@pytest.mark.long
def test_a_cancelled_workflow_goes_on_where_it_waited(roundel, bank):
    bank.up()
    retry = roundel.run("settle", bank.name).cancel().retry()
    assert (approved(roundel, retry).output, len(roundel.ledger(retry, "post"))) == ([36, 7, 1], 2)


def test_writes_that_the_failure_undid_are_made_again_and_no_others(roundel, bank):
    first = Bank(roundel, f"{bank.name}-0")
    runs = [roundel.run("saga", bank.name)]
    for mend in (first.up, lambda: None, bank.up):
        mend()
        runs.append(runs[-1].retry().wait(30))
    assert [[it for it in did(roundel, run) if it != "balance"] for run in runs] == [
        ["post given up", "unpost given up", "post before"],
        *[["post inside", "unpost inside"]] * 2,
        ["post inside"],
    ]
    assert runs[-1].status == "succeeded"


@pytest.mark.long
@pytest.mark.parametrize("how", ["fails", "is cancelled"])
def test_a_team_that_compensated_makes_its_writes_again(roundel, bank, how):
    run = roundel.run(
        team(
            {"tool": "post", "args": {"id": "a"}}, bank.balance if how == "fails" else {"review": "?"}, compensate=True
        )
    )
    bank.up()
    retry = run.retry() if how == "fails" else approved(roundel, roundel.ended(run.cancel()).retry())
    assert (did(roundel, run), retry.wait(30).status) == (["post a", "unpost a"], "succeeded")
    assert len(roundel.ledger(retry, "post")) == 1


def test_a_retry_waits_its_turn_in_its_thread_and_the_thread_keeps_all_that_was_said(roundel, bank):
    start, thread = roundel.client.runs.start, bank.name
    roundel.client.definitions.apply([agent("default", name="notes")])
    start("notes", "first", thread=thread).wait(30)
    run = start(team(bank.balance, {"agent": "notes"}), "second", thread=thread).wait(30)
    start("notes", "third", thread=thread).wait(30)
    busy = start(team({"review": "Well?"}), "fourth", thread=thread).wait(30)
    bank.up()
    retry = run.retry().cancel().retry()
    assert (retry.status, retry.thread) == ("queued", thread)
    approved(roundel, busy)
    assert (retry.result(30), replays(roundel, retry)) == ("Noted.", True)

    def asked(run):
        messages = run.prompt(roundel.events(run, "model.requested")[0]["seq"])["messages"]
        return list(dict.fromkeys(re.findall("first|second|third|fourth", str(messages))))

    assert asked(retry) == ["first", "second"]
    assert asked(start("notes", "fifth", thread=thread).wait(30)) == ["first", "third", "fourth", "second"]


@pytest.mark.long
def test_a_run_that_never_began_begins_with_its_threads_conversation(roundel, bank):
    start, thread = roundel.client.runs.start, bank.name
    busy = start(team({"review": "Well?"}), "first", thread=thread).wait(30)
    retry = start(agent("default"), "second", thread=thread).cancel().retry()
    approved(roundel, busy)
    assert retry.result(30) == "Noted."
    assert "first" in str(retry.prompt(roundel.events(retry, "model.requested")[0]["seq"]))
    assert replays(roundel, retry)


def test_a_retry_knows_the_writes_of_its_threads_other_failed_runs(roundel, bank):
    start, thread = roundel.client.runs.start, bank.name
    run = start(team(bank.balance, call("send_email")), thread=thread).wait(30)
    start(team(call("echo")), thread=thread).wait(30)
    start(team(call("send_email"), bank.balance), thread=thread).wait(30)
    bank.up()
    assert [review.kind for review in run.retry().wait(30).reviews] == ["repeat"]


@pytest.mark.long
def test_a_retry_waits_for_a_slot_of_its_concurrency_limit(roundel, bank):
    roundel.client.definitions.apply(
        [team(bank.balance, {"review": "?"}, name="single", concurrency_limit={"limit": 1})]
    )
    failed = [roundel.client.runs.start("single", thread=thread).wait(30) for thread in (None, bank.name)]
    bank.up()
    holder = roundel.run("single")
    retries = [run.retry() for run in failed]
    assert [it.status for it in retries] == ["queued", "queued"]
    assert [approved(roundel, it).status for it in (holder, *retries)] == ["succeeded"] * 3


def test_optional_members_are_tried_again_if_the_team_failed_for_want_of_them(roundel, bank):
    run = roundel.run(team(bank.balance, bank.balance | {"id": "expert"}, strategy="teaching", on_error="continue"))
    bank.up()
    assert (run.status, run.retry().result(30)) == ("failed", 7)
