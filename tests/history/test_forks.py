import json

import pytest

from roundel_cli.commands.timeline import timeline
from roundel_core.timeline.comparison import first_difference
from roundel_testing.replay import Project, recording_of
from tests.history.conftest import code_of, seq_of
from tests.support.deployment import KEY, call, team
from tests.support.waiting import until


def parting(a, b):
    return first_difference(recording_of(a.export()), recording_of(b.export()))


@pytest.fixture(scope="module")
def parent(roundel):
    return roundel.run("shop", "Refund order 7")


def test_a_fork_at_every_event_finishes_sends_no_second_email_and_leaves_its_parent_alone(roundel, parent):
    before, project = parent.export(), Project(roundel.project)
    for at in range(1, parent.seq + 1):
        fork = parent.fork(at).wait(30)
        assert (fork.status, fork.output, fork.forked_from) == ("succeeded", "Done.", parent.id)
        answered = [event for event in roundel.events(parent, "model.completed") if event["seq"] <= at]
        assert len(roundel.events(fork, "model.completed")) == 3 - len(answered)
        inherited = sum(event["data"]["usage"]["input_tokens"] for event in answered)
        assert fork.usage.input_tokens == parent.usage.input_tokens - inherited
        assert (roundel.ledger(fork), parting(parent, fork)) == ([], None)
        assert project.replay(fork.export()).same
    assert parent.export() == before


def test_a_write_that_a_fork_took_over_keeps_its_member_from_writing_in_a_later_round(roundel):
    run = roundel.run(team(call("send_email"), {"agent": "notes"}, strategy="debate"))
    forks = [run.fork(at).wait(30) for at in (1, seq_of(roundel, run, "tool.requested"))]
    assert [(each.status, len(roundel.ledger(each))) for each in (run, *forks)] == [
        ("succeeded", writes) for writes in (1, 0, 0)
    ]


def test_writes_are_made_again_if_that_is_asked_for_and_under_a_new_key(roundel, parent):
    fork = parent.fork(1, repeat_writes=True).wait(30)
    assert roundel.ledger(fork)[0]["key"] != roundel.ledger(parent)[0]["key"]


def test_a_fork_during_a_write_asks_and_takes_the_outcome_once_there_is_one(roundel):
    run = roundel.client.runs.start(team(call("send_email", gate="fork")))
    until(lambda: roundel.ledger(run))
    at = seq_of(roundel, run, "tool.requested")
    (question,) = run.fork(at).wait(30).reviews
    assert (question.kind, question.context["idempotency_key"]) == ("unknown_outcome", roundel.ledger(run)[0]["key"])
    roundel.open_gate("fork")
    assert run.result(30) == (later := run.fork(at)).result(30) == "sent to someone"
    assert roundel.ledger(later) == []


def test_a_fork_inherits_no_approval_and_no_grant_and_says_that_the_call_was_made(roundel):
    run = roundel.run(team(call("refund", order="7", cents=5)))
    roundel.client.reviews.decide(run.reviews[0].id, "approve", remember="run")
    run.result(30)
    fork = run.fork(seq_of(roundel, run, "review.decided")).wait(30)
    (question,) = roundel.pending(fork)
    assert (f"{run.id} has made this call already" in question.message, roundel.ledger(fork)) == (True, [])
    roundel.client.reviews.decide(question.id, "approve")
    assert len(roundel.ledger(roundel.ended(fork))) == 1


def test_time_alone_approves_no_repeat(roundel):
    run = roundel.ended(roundel.run(team(call("pay"))))
    fork = roundel.ended(run.fork(1))
    assert (len(roundel.ledger(run)), fork.error.code, roundel.ledger(fork)) == (1, "review_expired", [])


@pytest.mark.parametrize(
    "members",
    [
        [{"review": "Go?"}, call("send_email")],
        [call("send_email") | {"breakpoints": {"before_task": "first"}}],
        [{"agent": "shop", "breakpoints": {"before_task": "first"}}],
        [{"strategy": "sequential", "members": [call("send_email")], "breakpoints": {"before_task": "first"}}],
        [call("echo") | {"breakpoints": {"after_result": "final"}}, call("send_email")],
    ],
)
def test_an_approval_that_a_paused_parent_had_not_acted_on_is_asked_for_again(roundel, members):
    run = roundel.run(team(*members))
    run.pause()
    roundel.client.reviews.decide(run.reviews[0].id, "approve")
    until(lambda: roundel.events(run, "review.decided"))
    run.resume().wait(30)
    fork = run.fork(seq_of(roundel, run, "run.resumed"), repeat_writes=True).wait(30)
    assert (fork.status, fork.reviews[-1].kind, roundel.ledger(fork)) == ("waiting", run.reviews[0].kind, [])


def test_a_call_that_only_spells_out_a_default_is_the_same_call(roundel):
    run = roundel.run(team(call("send_email", gate=None)))
    fork = run.fork(1, definitions=[team(call("send_email", to="someone"))]).wait(30)
    assert (fork.output, roundel.ledger(fork)) == ("sent to someone", [])


def test_a_fork_of_a_fork_keeps_the_message_and_the_model_that_that_was_given(roundel, parent):
    fork = parent.fork(seq_of(roundel, parent, "tool.completed"), message="Hurry.", model="other").wait(30)
    again = fork.fork(seq_of(roundel, fork, "model.requested"), latest=True).wait(30)
    prompt = again.prompt(seq_of(roundel, again, "model.requested"))
    assert (prompt["messages"][-1]["text"], prompt["model"]) == ("Hurry.", "other")
    assert Project(roundel.project).replay(again.export()).same


@pytest.mark.parametrize("type", ["tool.requested", "tool.completed"])
def test_a_fork_can_be_given_another_result(roundel, parent, type):
    fork = parent.fork(seq_of(roundel, parent, type), tool_result="no such order").wait(30)
    assert "no such order" in json.dumps(fork.prompt(seq_of(roundel, fork, "model.requested")))
    found = parting(parent, fork)
    assert (found.what, found.before, found.after) == (
        "result",
        "echo returned\norder 7",
        "echo returned\nno such order",
    )


def test_the_model_sees_an_excerpt_of_a_large_result_that_a_fork_is_given(roundel, parent):
    fork = parent.fork(seq_of(roundel, parent, "tool.completed"), tool_result="x" * 60_000).wait(30)
    seen = fork.prompt(seq_of(roundel, fork, "model.requested"))["messages"][-1]["text"]
    assert seen == "x" * 50_000 + "\n[Cut: these are the first 50000 of 60000 characters.]"
    assert len(roundel.events(fork, "tool.completed")[0]["data"]["result"]) == 60_000


def test_a_fork_can_be_given_another_input_message_model_or_definition(roundel, parent):
    at = seq_of(roundel, parent, "tool.completed")

    def first_prompt(at, **changes):
        fork = parent.fork(at, **changes).wait(30)
        assert Project(roundel.project).replay(fork.export()).same
        return fork.prompt(seq_of(roundel, fork, "model.requested"))

    assert [each["text"] for each in first_prompt(3, input="Order 8")["messages"]] == ["Order 8"]
    assert first_prompt(at, message="Hurry.")["messages"][-1]["text"] == "Hurry."
    assert first_prompt(at, model="other")["model"] == "other"
    changed = first_prompt(at, definitions=[{"name": "shop", "model": "other", "prompt": "Be curt."}])
    assert (changed["system"], changed["tools"], len(changed["messages"])) == ("Be curt.", [], 3)


def test_a_fork_of_a_failed_team_can_take_the_definition_as_it_was_mended(roundel):
    roundel.client.definitions.apply([team(call("send_email"), call("misbehave", how="raise"), name="mended")])
    run = roundel.run("mended")
    roundel.client.definitions.apply([team(call("send_email"), call("echo", value="well"), name="mended")])
    fork = run.fork(seq_of(roundel, run, "tool.completed"), latest=True)
    assert (run.status, fork.result(30), roundel.ledger(fork)) == ("failed", "well", [])


def test_a_fork_keeps_its_threads_conversation_and_is_no_part_of_the_thread(roundel):
    roundel.client.runs.start("notes", "First", thread="forked").result(30)
    second = roundel.client.runs.start("notes", "Second", thread="forked").wait(30)
    fork = second.fork(1).wait(30)
    said = [each["text"] for each in fork.prompt(seq_of(roundel, fork, "model.requested"))["messages"]]
    assert (said, fork.thread, len(list(roundel.client.thread("forked")))) == (["First", "Noted.", "Second"], None, 4)


def test_a_fork_that_cannot_be_made_is_refused_by_name(roundel, parent):
    assert code_of(lambda: parent.fork(parent.seq + 1)) == "fork_past_end"
    for changes in ({"input": "late"}, {"tool_result": 1}, {"model": "nope"}, {"definitions": [{"name": "idle"}]}):
        assert code_of(lambda: parent.fork(parent.seq, **changes)) == "invalid_request"  # noqa: B023
    assert code_of(lambda: parent.fork(1, definitions=[{"name": "shop", "tools": "nope"}])) == "invalid_definition"
    assert parent.fork(2, idempotency_key="once").id == parent.fork(2, idempotency_key="once").id


def test_a_timeline_is_a_tree_with_durations_and_cost(roundel, monkeypatch, capsys):
    run = roundel.run(team({"agent": "shop"}, {"strategy": "parallel", "members": [call("echo", value=1)]}), "Go")
    monkeypatch.setenv("ROUNDEL_URL", roundel.url)
    monkeypatch.setenv("ROUNDEL_API_KEY", KEY)
    timeline(run.id)
    lines = capsys.readouterr().out.splitlines()
    (shop,), (echo,) = ([line for line in lines if f"─ {name} (" in line] for name in ("shop", "echo"))
    assert f"${run.usage.cost_usd:.4f}" in shop and "s · " in shop and echo.index("echo") > shop.index("shop")
    timeline(run.id, at=seq_of(roundel, run, "model.requested"))
    assert "shop (agent) running" in (then := capsys.readouterr().out) and "echo" not in then
