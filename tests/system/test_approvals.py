"""Approvals across the four services, each a process of its own."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from roundel import ApiError
from tests.support.deployment import QUICK, SERVICES, agent, call, script, team
from tests.support.waiting import until


def refund(order, cents=500):
    return call("refund", order=order, cents=cents)


CONFIGURATION = {
    "models": {
        "email-and-refund": script([call("send_email"), refund("a")], "Done."),
        "three-refunds": script([refund("a"), refund("b"), refund("c")], "Done."),
        "insists": script([refund("a")], [refund("a")], "Done."),
    },
    "permissions": {
        "tools": {"send_email": "allow"},
        "rules": [
            {
                "tool": "refund",
                "when": {"arguments.order": "hurried"},
                "action": "ask",
                "review": {"timeout_seconds": 1},
            }
        ],
    },
}


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    roundel = deploy_for_module(*SERVICES, "review", configuration=CONFIGURATION, environment=QUICK)
    yield roundel
    assert roundel.logged("error") == []


def refunds(roundel, run):
    return [(entry["arguments"]["order"], entry["arguments"]["cents"]) for entry in roundel.ledger(run, "refund")]


def tool_messages(roundel, run):
    seq = roundel.events(run, "model.requested")[-1]["seq"]
    messages = roundel.http.get(f"/v1/runs/{run.id}/prompts/{seq}").json()["messages"]
    return [message["text"] for message in messages if message["role"] == "tool"]


def test_a_write_beside_a_call_that_waits_is_not_repeated_after_everything_restarts(roundel):
    run = roundel.run(agent("email-and-refund"))
    assert (run.status, [entry["tool"] for entry in roundel.ledger(run)]) == ("waiting", ["send_email"])
    roundel.restart()
    roundel.client.reviews.decide(roundel.pending(run)[0].id, "approve")
    assert run.result(60) == "Done."
    assert [entry["tool"] for entry in roundel.ledger(run)] == ["send_email", "refund"]


@pytest.mark.long
def test_each_of_three_decisions_reaches_its_own_call_after_a_restart(roundel):
    run = roundel.client.runs.start(agent("three-refunds"))
    roundel.pending(run, 3)
    roundel.restart()
    reviews = {review.context["arguments"]["order"]: review.id for review in roundel.pending(run, 3)}
    roundel.client.reviews.decide(reviews["c"], "approve")
    roundel.client.reviews.decide(reviews["b"], "modify", value={"order": "b", "cents": 50})
    roundel.client.reviews.decide(reviews["a"], "reject", feedback="Not ours")
    run.result(60)
    assert refunds(roundel, run) == [("b", 50), ("c", 500)]
    assert tool_messages(roundel, run) == [
        "Error: A reviewer rejected this call: Not ours",
        'A reviewer changed the arguments of this call to {"order":"b","cents":50,"seconds":0.0}.\n\nrefunded 50 for b',
        "refunded 500 for c",
    ]


def test_of_approve_reject_and_expiry_one_wins_and_only_an_approved_call_runs(roundel):
    def vote(review, decision, lead):
        until(lambda: (review.expires_at - datetime.now(UTC)).total_seconds() < lead)
        return roundel.http.post(f"/v1/reviews/{review.id}/decision", json={"decision": decision}).status_code

    def race(lead):
        run = roundel.client.runs.start(team(refund("hurried")))
        (review,) = until(lambda: list(roundel.client.reviews.list(run=run.id)))
        with ThreadPoolExecutor(4) as pool:
            votes = {
                d: pool.submit(vote, review, d.rstrip("2"), lead) for d in ("approve", "reject", "approve2", "reject2")
            }
        winners = [decision.rstrip("2") for decision, status in votes.items() if status.result() == 200]
        assert {status.result() for status in votes.values()} <= {200, 409}
        settled = roundel.ended(run).reviews[0]
        assert winners == ([] if settled.status == "expired" else [settled.decision])
        assert len(refunds(roundel, run)) == (winners == ["approve"])
        assert len(roundel.events(run, "review.decided")) == 1
        return settled.status

    with ThreadPoolExecutor(3) as pool:
        outcomes = Counter(pool.map(race, [1, 1, 1, 0.2, 0.1, 0.08, 0.06, 0.04, 0.03, 0.02, 0.01, 0]))
    assert outcomes["expired"] >= 1


def test_a_review_that_nobody_answers_expires_and_rejects(roundel):
    run = roundel.ended(
        roundel.client.runs.start(team({"review": "Well?", "timeout_seconds": 0.2}, call("send_email")))
    )
    assert (run.error.code, run.reviews[0].status, roundel.ledger(run)) == ("review_expired", "expired", [])


def test_asking_again_for_what_was_modified_needs_a_new_approval(roundel):
    run = roundel.run(agent("insists"))
    roundel.client.reviews.decide(run.reviews[0].id, "modify", value={"order": "a", "cents": 50})
    assert [review.status for review in run.wait(30).reviews] == ["decided", "pending"]
    assert refunds(roundel, run) == [("a", 50)]


@pytest.mark.parametrize(
    ("decision", "options", "status", "words"),
    [
        ("modify", {"value": {"order": "a", "cents": "many"}}, 422, "value.cents"),
        ("modify", {"value": {"cents": 5}}, 422, "'order' is a required"),
        ("modify", {}, 422, "needs the changed"),
        ("approve", {"value": {"order": "a", "cents": 5}}, 422, "Only `modify`"),
        ("retry", {}, 422, "Choose from"),
        ("yes", {}, 422, "decision"),
        ("approve", {"digest": "what I saw"}, 409, "not what you saw"),
    ],
)
def test_a_decision_that_is_unclear_decides_nothing(roundel, decision, options, status, words):
    (review,) = roundel.run(team(refund("a"))).reviews
    with pytest.raises(ApiError, match=words) as refused:
        roundel.client.reviews.decide(review.id, decision, **options)
    assert (refused.value.status, roundel.client.reviews.get(review.id).status) == (status, "pending")


def test_a_cancelled_runs_review_is_withdrawn(roundel):
    run = roundel.run(team(refund("a")))
    run.cancel()
    with pytest.raises(ApiError, match="withdrawn"):
        roundel.client.reviews.decide(run.reviews[0].id, "approve")


@pytest.mark.long
def test_a_decision_whose_message_is_lost_is_sent_until_the_run_has_it(roundel):
    run = roundel.run(team(refund("a")))
    (orchestrator,) = roundel.of("orchestrator")
    orchestrator.kill()
    assert roundel.client.reviews.decide(run.reviews[0].id, "approve").status == "decided"
    roundel.restart()
    assert (run.result(60), refunds(roundel, run)) == ("refunded 500 for a", [("a", 500)])


def test_every_service_has_health_metrics_and_json_logs(roundel):
    for process in roundel.processes:
        assert process.metric("process_resident_memory_bytes") > 0
    assert {entry["service"] for entry in roundel.logged("info") if entry["event"] == "ready"} == set(SERVICES)
