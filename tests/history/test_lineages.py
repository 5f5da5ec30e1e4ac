"""The write gate across the runs of a lineage, in the running product: forks, forks of forks and threads."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from roundel_testing.replay import Project
from tests.support.deployment import agent, call, script, team
from tests.support.waiting import until

REFUND = call("refund", order="1042", cents=4999)
UNDOES = """
from roundel.strategies import Result, strategy

@strategy(least=3)
def undoes(team, task):
    post, refund, undo = team.members
    team.run(post, task)
    done = False
    try:
        done = team.run(refund, task).success
    finally:
        if not done:
            team.run(undo, task)
    return Result(done)
"""


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    configuration = {"models": {"default": script([REFUND], "Refunded.")}, "permissions": {"tools": {"*": "allow"}}}
    return deploy_for_module("dev", configuration=configuration, files={"strategies/undoes.py": UNDOES})


def paid(roundel, *runs):
    return [each["arguments"]["cents"] for run in runs for each in roundel.ledger(run, "refund")]


def approve(roundel, run):
    (review,) = roundel.pending(run)
    roundel.client.reviews.decide(review.id, "approve")
    return run.wait(30)


@pytest.mark.parametrize("restart", [False, True])
def test_what_one_fork_has_paid_its_parent_its_sibling_and_their_forks_ask_about(roundel, restart):
    parent = roundel.run(team({"review": "Pay?"}, REFUND))
    payer, sibling = parent.fork(1).wait(30), parent.fork(1).wait(30)
    others = [parent, sibling, sibling.fork(1).wait(30)]
    assert approve(roundel, payer).status == "succeeded"
    if restart:
        roundel.restart()
    for run in others:
        approve(roundel, run)
        (repeat,) = roundel.pending(run)
        assert (repeat.kind, repeat.context["earlier"]["result"]) == ("repeat", "refunded 4999 for 1042")
        roundel.client.reviews.decide(repeat.id, "reject")
        assert roundel.ended(run).output == "refunded 4999 for 1042"
    assert paid(roundel, payer, *others) == [4999]


def test_a_threads_next_run_asks_about_a_failed_runs_write_and_not_about_a_successful_ones(roundel):
    def start(*members):
        return roundel.client.runs.start(team(*members), "Refund 1042", thread="ticket").wait(30)

    roundel.client.definitions.apply([agent("default", "refund", name="clerk")])
    failed = start({"agent": "clerk"}, call("flaky", failures=9))
    again = start(REFUND)
    assert (failed.status, [review.kind for review in again.reviews]) == ("failed", ["repeat"])
    assert approve(roundel, again).status == "succeeded"
    assert paid(roundel, failed, again, start(REFUND)) == [4999] * 3


def test_an_erased_runs_write_is_still_asked_about_by_its_parent_and_its_thread(roundel):
    parent = roundel.run(team({"review": "Pay?"}, REFUND))
    payer, failing = approve(roundel, parent.fork(1).wait(30)), team(REFUND, call("flaky", failures=9))
    failed = roundel.client.runs.start(failing, thread="erased").wait(30)
    unpaid = roundel.client.runs.start(team(call("flaky", failures=9)), thread="erased").wait(30)
    for run in (payer, failed, unpaid):
        run.erase()
    (kept,) = next(roundel.client.events(type="erasure.requested")).data["calls"]
    assert (kept["tool"], kept["arguments"], kept.keys() & {"identities", "result"}) == ("refund", ["(erased)"], set())
    again = roundel.client.runs.start(team(REFUND), thread="erased").wait(30)
    for run, erased in ((approve(roundel, parent), payer), (again, failed)):
        (review,) = roundel.pending(run)
        assert (review.context["earlier"]["run"], review.context["earlier"]["arguments"]) == (erased.id, "(erased)")
        assert paid(roundel, run) == []
        assert (approve(roundel, run).status, paid(roundel, run)) == ("succeeded", [4999])
    assert Project(roundel.project).replay(parent.export()).difference is None


def test_whoever_started_the_original_may_approve_no_fork_of_a_fork(roundel):
    fay = roundel.http_as(roundel.key("member", "fay")["key"])
    guarded = team({"review": "Pay?", "policy": {"exclude_requester": True}}, REFUND)
    original = roundel.client.runs.get(fay.post("/v1/runs", json={"definition": guarded}).json()["id"]).wait(30)
    (review,) = roundel.pending(original.fork(1).wait(30).fork(1))
    assert fay.post(f"/v1/reviews/{review.id}/decision", json={"decision": "approve"}).status_code == 403


def test_an_edit_reaches_the_payment(roundel):
    draft = call("echo", "draft", value={"cents": 4999})
    run = roundel.run(
        team(draft, {"review": "Pay?"}, call("refund", order="1042", cents="${steps.draft.output.cents}"))
    )
    roundel.client.reviews.decide(roundel.pending(run)[0].id, "modify", value={"cents": 100})
    assert (roundel.ended(run).status, paid(roundel, run)) == ("succeeded", [100])


def test_a_strategys_finally_undoes_nothing_when_nothing_failed(roundel):
    run = roundel.run(team(*(call("refund", order="7", cents=cents) for cents in (1, 2, 3)), strategy="undoes"))
    assert (run.status, paid(roundel, run)) == ("succeeded", [1, 2])


@pytest.mark.parametrize("then", [[], [call("flaky", failures=9)]])
def test_a_fork_of_a_threads_failed_run_asks_about_what_the_next_run_has_paid(roundel, then):
    def start(*members):
        return roundel.client.runs.start(team(*members), "Refund 1042", thread=f"resent-{len(then)}").wait(30)

    failed = start({"review": "Pay?"}, REFUND)
    roundel.client.reviews.decide(failed.reviews[0].id, "reject")
    assert roundel.ended(failed).status == "failed"
    resent = start(REFUND, *then)
    fork = approve(roundel, failed.fork(1))
    assert (roundel.pending(fork)[0].kind, paid(roundel, resent, fork)) == ("repeat", [4999])


@pytest.mark.long
def test_a_rejected_task_asks_again_under_a_grant(deploy):
    pays, looks = (call("task", agent="worker", prompt=it) for it in ("Pay", "Look"))
    models = {"boss": script([pays], [looks], [pays], "Done."), "default": script("Worked.")}
    roundel = deploy("dev", configuration={"models": models, "permissions": {"tools": {"task": "ask"}}})
    roundel.client.definitions.apply([agent("default", "echo", name="worker")])
    run = roundel.run(agent("boss", "task, echo"), "Go")
    roundel.client.reviews.decide(roundel.pending(run)[0].id, "reject")
    roundel.client.reviews.decide(roundel.pending(run)[0].id, "approve", remember="run")
    assert roundel.pending(run)[0].context["earlier"]["outcome"] == "rejected"
    assert approve(roundel, run).status == "succeeded"


@pytest.mark.parametrize("first", [{}, {"currency": "EUR"}])
@pytest.mark.long
def test_a_default_that_changes_between_two_runs_hides_no_repeat(deploy, first):
    def tool_file(currency):
        return {"tools/wire.py": f"from roundel import tool\n@tool\ndef wire(currency: str = {currency!r}): ...\n"}

    def start(*members):
        return roundel.client.runs.start(team(*members), "Wire it", thread="ticket").wait(30)

    roundel = deploy("dev", files=tool_file("EUR"), configuration={"permissions": {"tools": {"*": "allow"}}})
    assert start(call("wire", **first), call("flaky", failures=9)).status == "failed"
    roundel.write(tool_file("USD"))
    roundel.restart()
    assert [review.kind for review in start(call("wire", currency="EUR")).reviews] == ["repeat"]


@pytest.mark.long
def test_a_forks_end_triggers_only_what_is_new_and_the_first_requester_is_barred_there(deploy):
    trigger = {"id": "start", "type": "trigger", "event": "run.succeeded"}
    asking = {"id": "ok", "type": "review", "review": "Pay?", "policy": {"exclude_requester": True}}
    roundel = deploy("dev")
    roundel.client.definitions.apply(
        [{"name": "after", "nodes": [trigger, asking], "edges": [{"from": "start", "to": "ok"}]}]
    )
    fay = roundel.http_as(roundel.key("member", "fay")["key"])
    new = {"definition": team(call("echo", value="${input}")), "input": "a"}
    original = roundel.client.runs.get(fay.post("/v1/runs", json=new).json()["id"]).wait(30)
    same, other = original.fork(1).wait(30), original.fork(1, input="b").wait(30)

    def triggered():
        return {each.input["stream"]: each for each in roundel.client.runs.list(target="after")}

    until(lambda: other.id in triggered())
    assert triggered().keys() == {original.id, other.id}
    assert roundel.events(same, "run.succeeded")[0]["data"]["adopted"] == original.id
    (review,) = roundel.pending(triggered()[other.id])
    assert fay.post(f"/v1/reviews/{review.id}/decision", json={"decision": "approve"}).status_code == 403
    assert Project(roundel.project).replay(same.export()).same


def triggered(name, event, when, node):
    trigger = {"id": "start", "type": "trigger", "event": event, "when": when}
    return {
        "name": name,
        "nodes": [trigger, node | {"id": "it", "type": "tool"}],
        "edges": [{"from": "start", "to": "it"}],
    }


def runs_of(roundel, name, count):
    """The first first, each at rest."""
    until(lambda: len(list(roundel.client.runs.list(target=name))) == count)
    return [roundel.client.runs.get(each.id).wait(30) for each in roundel.client.runs.list(target=name)][::-1]


@pytest.mark.parametrize("links", [1, 2])
def test_what_a_run_triggered_its_fork_does_not_have_paid_again_unasked(roundel, links):
    names = [f"link-{nth}-of-{links}" for nth in range(links + 1)]
    steps = [f"{names[0]}/it", *(f"{name}/it" for name in names[1:-1])]
    nodes = [*[call("echo", value="seen")] * (links - 1), REFUND]
    workflows = zip(names[1:], steps, nodes, strict=True)
    roundel.client.definitions.apply(
        [triggered(name, "step.succeeded", {"step": step}, it) for name, step, it in workflows]
    )
    source = team(call("echo", "it", value="a"), name=names[0])

    original = roundel.run(source)
    (first,) = runs_of(roundel, names[-1], 1)
    original.fork(1).wait(30).fork(1).wait(30)
    _, *later = runs_of(roundel, names[-1], 3)
    for run in later:
        (repeat,) = roundel.pending(run)
        assert (repeat.kind, repeat.context["earlier"]["run"]) == ("repeat", first.id)
        roundel.client.reviews.decide(repeat.id, "reject")
        assert roundel.ended(run).status == "succeeded"
    assert paid(roundel, first, *later) == [4999]

    roundel.run(source)
    assert paid(roundel, runs_of(roundel, names[-1], 4)[-1]) == [4999]


def test_two_events_of_one_run_trigger_two_payments_and_a_waiting_run_learns_of_a_later_relative(roundel):
    roundel.client.definitions.apply(
        [
            triggered("twice", "step.succeeded", {"data.output": "twice"}, REFUND),
            triggered("held", "step.succeeded", {"step": "holder/it"}, REFUND | {"breakpoints": ["before_task"]}),
        ]
    )
    roundel.run(team(call("echo", value="twice")))
    assert paid(roundel, *runs_of(roundel, "twice", 2)) == [4999] * 2

    original = roundel.run(team(call("echo", "it", value="a"), name="holder"))
    (first,) = runs_of(roundel, "held", 1)
    original.fork(1)
    _, second = runs_of(roundel, "held", 2)
    assert approve(roundel, second).status == "succeeded"
    assert [review.kind for review in roundel.pending(approve(roundel, first))] == ["repeat"]


@pytest.mark.parametrize("in_a_fork", [False, True])
def test_a_call_that_was_rejected_at_a_breakpoint_asks_again_in_its_validated_spelling(roundel, in_a_fork):
    stopped = call("refund", order="1042", cents="4999") | {"breakpoints": ["before_task"]}
    run = roundel.run(team(stopped, {"review": "Go on?"}, REFUND))
    asking = run.fork(1).wait(30) if in_a_fork else run
    roundel.client.reviews.decide(roundel.pending(run)[0].id, "reject")
    if in_a_fork:
        roundel.client.reviews.decide(roundel.pending(asking)[0].id, "modify", value={"order": "7", "cents": 1})
    (again,) = roundel.pending(approve(roundel, asking))
    assert (again.kind, again.context["earlier"]["outcome"]) == ("tool_approval", "rejected")
    assert 4999 not in paid(roundel, asking)
    assert 4999 in paid(roundel, approve(roundel, asking))
    assert Project(roundel.project).replay(asking.export()).same


def test_forks_that_start_at_once_pay_once_and_replay(deploy):
    roundel = deploy("dev")
    parent = roundel.run(team(REFUND))
    with ThreadPoolExecutor(3) as threads:
        forks = list(threads.map(lambda _: parent.fork(1).wait(30), range(3)))
    for run in forks:
        while (now := roundel.client.runs.get(run.id).wait(30)).status == "waiting":
            review = roundel.pending(now)[0]
            roundel.client.reviews.decide(review.id, "reject" if review.kind == "repeat" else "approve")
        assert Project(roundel.project).replay(run.export()).same
    assert paid(roundel, parent, *forks) == [4999]
