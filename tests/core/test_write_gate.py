"""The write gate's first three rules, one kind of case at a time. `tests/simulation/gate` tries them at random."""

import pytest

from roundel_contracts.history import NewFork
from roundel_contracts.tool_calls import Allowed
from roundel_core.agent.conversation import History
from roundel_core.kernel import inputs
from roundel_core.kernel.ledger import Relatives, erased
from roundel_core.kernel.run import RunState
from roundel_core.kernel.write_gate import erased_call_of_tool
from roundel_core.strategies.tasks import Result
from roundel_core.timeline import forks
from roundel_core.timeline.threads import history_after
from roundel_core.tool_calls import call_identity
from tests.core.story import (
    TOOLS,
    agent,
    asks,
    cancelled,
    decided,
    fails,
    given,
    is_allowed,
    is_lost,
    model_calls,
    model_fails,
    model_says,
    returns,
    seconds_pass,
    team,
)
from tests.core.troupe import agents, arranged, play

ANN, BOB = ("pay", {"n": "ann"}), ("pay", {"n": "bob"})
REVIEW, FAILING = {"review": "Pay?"}, {"tool": "look", "args": {"fail": 1}}
START = {"id": "start", "type": "trigger"}


def pay(n="ann", **keys):
    return {"tool": "pay", "args": {"n": n}, **keys}


def in_order(*members, **keys):
    return {"strategy": "sequential", "members": members, **keys}


def flow(nodes, *edges):
    ends = [(each, None) if isinstance(each, str) else each for each in edges]
    return {
        "name": "flow",
        "nodes": [
            START,
            *({"id": id, "type": "review" if "review" in it else "tool"} | it for id, it in nodes.items()),
        ],
        "edges": [dict(zip(("from", "to"), pair.split(), strict=True), when=when) for pair, when in ends],
    }


def sent(story):
    """The writes that went to a worker in order to run."""
    return [it.arguments.get("n") for it in story.all("tool.requested") if it.tool != "look" and not it.check_only]


def pending(story):
    return [review for review in story.view.reviews if review.status == "pending"]


def paid_once(**keys):
    return given(agent(**keys)).when(model_calls(ANN), returns("pay", "receipt 7"))


# No repeat unasked


def test_a_models_repeat_asks_and_shows_the_earlier_call():
    story = paid_once().when(
        model_calls(ANN), asks("pay", {"quorum": 2, "on_timeout": "approve", "timeout_seconds": 5})
    )
    (review,) = pending(story)
    assert (review.kind, review.options, sent(story)) == ("repeat", ("approve", "reject", "abort"), ["ann"])
    assert (review.policy.quorum, review.policy.on_timeout) == (2, "reject")
    earlier = review.context["earlier"]
    assert (earlier["run"], earlier["step"], earlier["result"]) == (story.run.id, "agent", "receipt 7")


def test_an_approved_repeat_runs_and_a_rejected_one_gives_the_earlier_result():
    assert sent(paid_once().when(model_calls(ANN), asks("pay"), decided("approve"))) == ["ann", "ann"]
    story = paid_once().when(model_calls(ANN), asks("pay"), decided("reject"))
    first, second = story.all("tool.completed")
    assert (second.result, second.adopted, sent(story)) == ("receipt 7", first.effect, ["ann"])
    assert story.prompt.messages[-1].text.startswith("This call did not run")


def test_a_repeat_that_expires_fails():
    story = paid_once().when(model_calls(ANN), asks("pay"), decided("reject", expired=True))
    assert (story.all("tool.failed")[0].error.code, sent(story)) == ("review_expired", ["ann"])


def test_a_call_that_validates_to_an_earlier_one_is_judged_again():
    story = paid_once().when(model_calls(("pay", {"n": "ANN"})))
    story.when(inputs.Answered(story.last[-1].seq, Allowed(identity=call_identity(TOOLS["pay"], {"n": "ann"}))))
    assert story.then("tool.held", "tool.requested").when(asks("pay")).view.reviews[0].kind == "repeat"


def test_the_second_of_two_concurrent_calls_waits_for_the_first():
    story = given(team(*agents("agent", "agent"), strategy="parallel"), agent())
    story.when(model_calls(ANN, step="agent"), model_calls(ANN, step="agent-2")).then("model.completed")
    assert story.when(returns("pay"), asks("pay")).view.reviews[0].kind == "repeat"


def test_a_call_that_never_reached_its_tool_is_no_earlier_write():
    story = given(agent()).when(model_calls(ANN), fails("pay", "worker_busy"), model_calls(ANN))
    assert sent(story) == ["ann", "ann"]


def test_a_write_that_raised_is_an_earlier_write():
    story = given(agent()).when(model_calls(ANN), fails("pay"), model_calls(ANN), asks("pay"))
    assert pending(story)[0].context["earlier"]["outcome"] == "failed"


@pytest.mark.parametrize(
    "members",
    [
        [pay(), pay()],
        [pay("${item}", for_each=["ann", "ann"])],
        [in_order(pay(), for_each=[1, 2], concurrency=1)],
        [{"team": "paying"}, {"team": "paying"}],
        [{"strategy": "parallel", "members": [pay(), pay()]}],
    ],
)
def test_what_an_author_spelt_out_runs_with_nobody_asked(members):
    story = play(arranged("sequential", *members), team(pay(), name="paying"))
    assert (story.executed, story.view.reviews) == ([ANN, ANN], ())


def test_a_loop_asks_before_its_next_visit_repeats_a_write_though_the_item_has_moved():
    items = {"tool": "look", "args": {"n": ["bob", "ann"]}}
    loop = flow(
        {"list": items, "pay": pay("${item}", for_each="${steps.list.output}")}, "start list", "list pay", "pay list"
    )
    story = given(loop).when(returns("look", ["bob", "ann"]), returns("0"), returns("1"), returns("look", ["ann"]))
    assert (story.when(asks("pay")).view.reviews[0].kind, sent(story)) == ("repeat", ["bob", "ann"])


def test_sending_work_back_tells_of_the_writes_and_asks_before_it_repeats_one():
    story = play(
        arranged("sequential", {"strategy": "parallel", "members": [pay(), *agents("a")]}, REVIEW), parts={"a": ""}
    )
    assert pending(story)[0].context["writes"] == ['pay {"n":"ann"}: completed']
    assert (pending(story.when(decided("retry")).play())[0].kind, story.executed) == ("repeat", [ANN])


def test_a_members_own_retries_and_an_idempotent_call_under_its_key_are_no_repeats():
    assert sent(given(team(pay(retries=1))).when(fails("pay"), seconds_pass(1))) == ["ann", "ann"]
    assert sent(given(team({"tool": "upsert"}, retries=1)).when(fails("upsert"), seconds_pass(1))) == [None, None]


def test_own_retries_do_not_get_a_send_back_past_the_gate():
    story = play(arranged("sequential", pay(retries=1), REVIEW))
    story.when(decided("retry"), fails("pay", "plugin_unavailable"), seconds_pass(1))
    assert sent(story) == ["ann"]


def test_repeat_writes_on_a_definition_or_a_team_around_it_declares_repeats():
    assert sent(paid_once(repeat_writes=True).when(model_calls(ANN))) == ["ann", "ann"]
    story = given(team({"agent": "agent"}, repeat_writes=True), agent())
    assert sent(story.when(model_calls(ANN), returns("pay"), model_calls(ANN))) == ["ann", "ann"]


@pytest.mark.parametrize(("declared", "times"), [(True, 2), ({"arguments.n": "ann"}, 2), ({"arguments.n": "bob"}, 1)])
def test_a_tool_can_declare_repeats_of_all_its_calls_or_of_some(monkeypatch, declared, times):
    monkeypatch.setitem(TOOLS, "pay", TOOLS["pay"].model_copy(update={"repeat_writes": declared}))
    assert len(sent(paid_once().when(model_calls(ANN)))) == times


@pytest.mark.parametrize(("roles", "times"), [({}, 2), ({"planner": {"agent": "planner"}}, 1)])
def test_a_planners_steps_are_a_models_choice_and_a_callers_are_spelt_out(roles, times):
    plan = {"steps": [pay(), pay()]}
    story = play(arranged("pipeline", roles=roles, tools=["pay"]), parts={"planner": plan}, input=plan)
    assert len(story.executed) == times


# A no stands


def test_a_call_that_was_rejected_asks_again_whoever_makes_it():
    story = given(team({"agent": "agent"}, pay()), agent()).when(model_calls(ANN), asks("pay"))
    story.when(decided("reject", feedback="Fraud"), model_says("No"), is_allowed("pay"))
    (review,) = pending(story)
    assert (review.kind, review.context["earlier"]["error"]["message"][-5:]) == ("tool_approval", "Fraud")
    assert story.when(decided("approve")).last[-1].data.check_only is False


def test_a_call_that_was_rejected_at_a_breakpoint_asks_again():
    story = given(team(pay(breakpoints=["before_task"]), pay())).when(decided("reject"), is_allowed("pay"))
    assert (pending(story)[0].context["earlier"]["outcome"], sent(story)) == ("rejected", [])


def test_while_an_outcome_is_unknown_a_models_other_call_of_that_tool_asks_and_other_items_go_on():
    story = given(agent()).when(model_calls(ANN), is_lost("pay"), decided("reject"), model_calls(BOB), asks("pay"))
    assert (pending(story)[0].context["earlier"]["outcome"], sent(story)) == ("unknown", ["ann"])
    items = given(team(pay("${item}", for_each=["ann", "bob"], concurrency=1, max_failures=1)))
    assert sent(items.when(is_lost("pay"), decided("reject"))) == ["ann", "bob"]


def test_once_a_person_says_that_it_happened_other_calls_go_unasked():
    story = given(agent()).when(model_calls(ANN), is_lost("pay"), decided("approve"), model_calls(BOB))
    assert sent(story) == ["ann", "bob"]


# A review guards what follows it

GUARD = in_order(FAILING | {"on_error": "stop"}, REVIEW)
GOES_ON = {"on_error": "continue"}


@pytest.mark.parametrize(
    "guard",
    [
        GUARD | GOES_ON,
        {"team": "guard"} | GOES_ON,
        GUARD | {"for_each": [1], "max_failures": 1},
        in_order(in_order(GUARD | GOES_ON)),
        {"strategy": "conditional", "when": {"input": None}, "then": GUARD} | GOES_ON,
        REVIEW | {"for_each": "${input.none}"} | {"max_failures": 9, "id": "r"},
        {"workflow": "flow"} | GOES_ON,
    ],
)
def test_a_review_that_was_never_asked_stops_the_writes_after_it(guard):
    guarding = flow({"check": FAILING | {"on_error": "stop"}, "ok": REVIEW}, "start check", "check ok")
    story = play(arranged("sequential", guard, {"tool": "look"}, pay(), **GOES_ON), GUARD | {"name": "guard"}, guarding)
    assert (ANN in story.executed, story.view.status) == (False, "failed")


def test_the_failure_names_the_review_and_an_agent_is_told():
    story = given(team(GUARD | GOES_ON, {"agent": "agent"}), agent()).when(fails("look"), model_calls(ANN))
    assert story.all("tool.failed")[-1].error.code == "review_not_passed"
    assert "the review team/sequential/review comes before it" in story.prompt.messages[-1].text


def test_a_result_in_the_place_of_a_failure_approves_no_review():
    stopped = in_order({"tool": "look"}, REVIEW, timeout_seconds=1, breakpoints=["on_failure"])
    story = given(team(stopped, pay())).when(seconds_pass(1), decided("modify", value="fine"))
    assert (story.view.error.code, sent(story)) == ("review_not_passed", [])


@pytest.mark.parametrize(
    "before",
    [
        REVIEW | GOES_ON,
        {"strategy": "conditional", "when": {"input": 1}, "then": REVIEW},
        {"strategy": "conditional", "when": {"input": 1}, "then": REVIEW, "else": FAILING} | GOES_ON,
        REVIEW | {"for_each": []},
    ],
)
def test_a_review_that_is_waived_or_on_a_branch_not_taken_stops_nothing(before):
    story = play(arranged("sequential", before, pay()))
    assert ANN in (story.when(decided("reject")).play() if story.view.reviews else story).executed


def test_an_items_review_guards_that_item_alone():
    each = in_order(REVIEW, pay("${item}"), for_each=["ann", "bob"], concurrency=1, max_failures=1)
    assert play(arranged("sequential", each)).when(decided("reject"), decided("approve")).play().executed == [BOB]


@pytest.mark.parametrize(
    ("edges", "paid"),
    [
        (["ok pay"], False),
        ([("ok pay", True), "start other", "other pay"], False),
        ([("ok pay", {"input": None})], False),
        ([("ok pay", False)], True),
        ([("ok other", False), "other pay"], True),
        ([("ok pay", {"steps.ok.success": False})], True),
    ],
)
def test_in_a_workflow_only_an_edge_that_names_a_rejected_review_leads_past_it(edges, paid):
    nodes = {"ok": REVIEW | GOES_ON, "other": {"tool": "look"}, "pay": pay()}
    assert (ANN in play(flow(nodes, "start ok", *edges)).when(decided("reject")).play().executed) == paid


def test_an_edge_for_a_rejection_leads_past_it_only_inside_its_workflow():
    inner = flow({"ok": REVIEW | GOES_ON, "tell": pay("bob")}, "start ok", ("ok tell", False))
    story = play(arranged("sequential", {"workflow": "flow"}, pay()), inner).when(decided("reject")).play()
    assert (story.executed, story.view.error.code) == ([BOB], "review_not_passed")


# The lineage


def fork_of(story, at, **keys):
    start = forks.fork(story.run.id, story.log, History(), NewFork(at=at, **keys), story.log[0].data, "bob")
    fork = given(agent())
    fork.run, fork.log, fork.prompts = RunState(f"run_{len(story.run.id) + id(start) % 10**9:022}"), [], {}
    return fork.when(start)


def relate(story, *others):
    calls = [call for other in others for call in other.run.ledger.calls_of(other.run.id)]
    story.run.relatives = Relatives(calls, [name for other in others for name in other.run.requesters])
    return story


def test_a_run_asks_before_it_repeats_what_its_fork_has_done_since():
    parent = given(team(REVIEW, pay()))
    fork = fork_of(parent, 1).when(decided("approve"), returns("pay", "receipt"))
    relate(parent, fork).when(decided("approve"), asks("pay"))
    assert (pending(parent)[0].context["earlier"]["run"], sent(parent)) == (fork.run.id, [])
    assert parent.when(decided("reject")).view.output == "receipt"


@pytest.mark.parametrize(("keys", "times"), [({}, 0), ({"repeat_writes": True}, 1)])
def test_a_fork_repeats_no_write_of_a_sibling_unless_it_is_meant_to(keys, times):
    parent = given(team(REVIEW, pay()))
    first = fork_of(parent, 1).when(decided("approve"), returns("pay"))
    assert len(sent(relate(fork_of(parent, 1, **keys), parent, first).when(decided("approve")))) == times


def test_a_fork_goes_on_with_the_equal_items_that_its_parent_had_not_come_to():
    parent = given(team(pay("${item}", for_each=["ann", "ann"], concurrency=1))).when(returns("pay"))
    parent.when(cancelled, fails("pay", "cancelled"))
    fork = relate(fork_of(parent, 1), parent).when(is_allowed("pay"))
    assert (sent(fork), fork.view.reviews) == (["ann"], ())


def test_whoever_started_a_run_is_barred_in_its_forks_and_theirs():
    parent = given(team(REVIEW | {"policy": {"exclude_requester": True}}, pay()))
    fork = fork_of(fork_of(parent, 1, input="Other"), 1)
    assert pending(fork)[0].barred == ("ada",)
    fork.when(decided("approve", by=["Ada"])).then_nothing()


def test_the_next_run_of_a_thread_is_told_of_a_failed_runs_writes():
    story = given(team(pay(), {"agent": "agent"}), agent())
    story.run.start = story.log[0].data = story.run.start.model_copy(update={"thread": "ticket"})
    after = history_after(story.when(returns("pay"), model_fails(retryable=False)).run)
    assert (after.failed_runs, after.messages[-1].text[-26:]) == ((story.run.id,), 'pay {"n":"ann"}: completed')


@pytest.mark.parametrize(("check", "paid"), [(FAILING, []), ({"tool": "look"}, ["ann"])])
def test_a_strategy_that_gives_up_after_a_failure_has_not_asked_its_review(check, paid):
    def gives_up(team, task):
        team.run(team.members[0], task)
        return Result("There is nothing to ask about.")

    own = {"strategy": "own", "members": [check, REVIEW]}
    assert sent(play(arranged("sequential", own, pay()), strategy=gives_up)) == paid


def test_a_call_that_another_run_only_took_to_its_approval_is_no_earlier_write():
    parent = given(team(REVIEW, pay()))
    fork = fork_of(parent, 1).when(decided("approve"))
    relate(parent, fork).when(decided("approve"))
    fork.when(asks("pay"))
    relate(parent, fork).when(asks("pay")).then("tool.held", "tool.requested")
    assert [(it.kind, "earlier" in it.context) for it in pending(parent.when(asks("pay")))] == [
        ("tool_approval", False)
    ]


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_rejection_stands_in_the_others_way_while_its_member_is_asked_again(order):
    def again(team, task):
        team.run(team.members[0], task, key="first")
        return team.run_all([team.members[nth] for nth in order], task)[0]

    members = [in_order(REVIEW, {"tool": "look"}) | {"input": "x", "for_each": [1], "max_failures": 1}, pay()]
    story = play(arranged("own", *members), strategy=again).when(decided("reject")).play()
    assert (len(pending(story)), sent(story)) == (1, [])


def test_a_fork_asks_about_an_erased_runs_write_only_if_it_has_no_copy_of_it():
    parent = given(team(REVIEW, pay(), pay("bob")))
    early = fork_of(parent, 1)
    parent.when(decided("approve"), seconds_pass(1), returns("pay"))
    late = fork_of(parent, len(parent.log))
    early.run.relatives = late.run.relatives = Relatives(map(erased, parent.run.ledger.calls_of(parent.run.id)[:1]))
    early.when(decided("approve"), is_allowed("pay"))
    assert "has been erased" in pending(early)[0].message
    step = late.run.steps["team/pay-2"]
    assert erased_call_of_tool(late.run, step, step.calls[0]) is None
