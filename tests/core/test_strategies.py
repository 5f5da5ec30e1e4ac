"""What makes each strategy the one that it is."""

import pytest

from roundel_core.timeline.frames import frame
from tests.core.story import agent, decided, fails, given, model_calls, model_says, returns, seconds_pass
from tests.core.troupe import FAILS, Troupe, agents, arranged, play


def test_in_a_debate_round_two_hears_the_others_and_agreement_ends_it():
    parts = {"a": ["Red", "AGREE: blue", "Blue it is"], "b": ["Blue", "Agreed."]}
    story = play(arranged("debate", *agents("a", "b")), parts=parts, input="Colour?")
    assert story.started == ["round-1-a", "round-1-b", "round-2-a", "round-2-b", "synthesis"]
    assert (
        "Blue" in story.heard["round-1-a"],
        "Blue" in story.heard["round-2-a"],
        "Red" in story.heard["round-2-b"],
    ) == (False, True, True)
    assert story.view.output == {"answer": "Blue it is", "agreed": True, "rounds": 2, "dissent": {}}


def test_a_debate_that_runs_out_of_rounds_keeps_the_dissent():
    debate = arranged("debate", *agents("a", "b"), rounds=2, roles={"synthesizer": {"agent": "chair"}})
    story = play(debate, parts={"a": ["Red", "AGREE"], "b": "I disagree: blue", "chair": "Split"})
    assert story.view.output == {"answer": "Split", "agreed": False, "rounds": 2, "dissent": {"b": "I disagree: blue"}}
    assert "I disagree: blue" in story.heard["synthesis"]


@pytest.mark.parametrize(
    ("strategy", "answer"), [("debate", "Red"), ("delegation_chain", '{"tasks": [{"to": "look", "task": "Go"}]}')]
)
def test_an_agent_that_wrote_has_only_its_reads_when_it_is_started_afresh(strategy, answer):
    story = given(arranged(strategy, {"agent": "a"}, {"tool": "look"}, rounds=1), agent("a", tools="pay, look"))
    story.when(model_calls("pay"), returns("pay"), model_says(answer), returns("look"))
    assert [tool.name for tool in story.prompt.tools] == ["look"]
    story.when(model_calls("pay")).then("model.completed", "tool.failed", "model.requested")


@pytest.mark.parametrize("strategy", ["teaching", "refinement"])
@pytest.mark.parametrize(("keys", "tools"), [({}, ["look"]), ({"repeat_writes": True}, ["pay", "look"])])
def test_whoever_takes_over_from_a_member_that_wrote_only_reads_unless_the_team_says_so(strategy, keys, tools):
    story = given(arranged(strategy, {"agent": "a"}, {"agent": "a"}, **keys), agent("a", tools="pay, look"))
    story.when(model_calls("pay"), returns("pay"), model_says("Paid"))
    assert [tool.name for tool in story.prompt.tools] == tools


@pytest.mark.parametrize("strategy", ["teaching", "refinement"])
@pytest.mark.parametrize("tool", ["pay", "upsert"])
@pytest.mark.parametrize("keys", [None, {"strategy": "sequential"}, {"strategy": "refinement", "repeat_writes": True}])
def test_a_tool_that_would_repeat_a_write_fails_as_a_step_however_deep_it_is(strategy, tool, keys):
    second = {**keys, "members": [{"tool": tool}, {"tool": "look"}]} if keys else {"tool": tool, "retries": 2}
    story = play(arranged(strategy, {"tool": tool}, second), parts={})
    assert (len(story.all("tool.requested")), story.view.error.code) == (1, "write_not_repeated")
    assert story.view.error.step == story.view.steps[-1].path


def test_agents_and_fans_inside_a_team_that_takes_over_only_read():
    inside = {"strategy": "parallel", "members": [{"tool": "pay", "for_each": [1, 2]}, {"agent": "a"}]}
    story = given(arranged("refinement", {"tool": "pay"}, inside), agent("a", tools="pay, upsert, look"))
    assert [tool.name for tool in story.when(returns("pay")).prompt.tools] == ["look"]
    assert len(story.all("tool.requested")) == 1


def test_a_review_in_a_team_that_takes_over_is_asked_even_if_failures_are_passed_over():
    gate = {"strategy": "sequential", "members": [{"tool": "look"}, {"review": "Ship?"}]}
    draft = {"strategy": "refinement", "on_error": "continue", "members": [{"tool": "pay"}, gate]}
    story = play(arranged("sequential", draft, {"tool": "mail"}), parts={}).when(decided("reject")).play()
    assert (story.view.status, [each.tool for each in story.all("tool.requested")]) == ("failed", ["pay", "look"])


@pytest.mark.parametrize(("of_the_gate", "of_the_draft"), [({"for_each": [1]}, {}), ({}, {"on_error": "continue"})])
def test_a_write_that_is_held_back_is_no_way_past_the_review_after_it(of_the_gate, of_the_draft):
    gate = {"strategy": "sequential", "members": [{"tool": "pay"}, {"review": "Ship?"}], **of_the_gate}
    draft = {"strategy": "refinement", "members": [{"tool": "pay"}, gate], **of_the_draft}
    story = play(arranged("sequential", draft, {"tool": "mail"}), parts={})
    assert (story.view.status, [each.tool for each in story.all("tool.requested")]) == ("failed", ["pay"])


@pytest.mark.parametrize("expert", [("look", "pay"), ("pay", "look")])
def test_a_teams_retry_does_not_go_back_to_a_junior_that_the_expert_has_taken_over_from(expert):
    members = [
        {"strategy": "sequential", "members": [{"tool": it} for it in each]} for each in (("look", "pay"), expert)
    ]
    story = given(arranged("teaching", *members, retries=1)).when(fails("look"))
    story.when(*(fails("look"), seconds_pass(1), returns("look")) if expert[0] == "look" else ())
    story.when(returns("pay"), *(fails("look"), seconds_pass(1), returns("look")) if expert[0] == "pay" else ())
    tools = [each.tool for each in story.all("tool.requested")]
    assert (story.view.status, tools.count("look"), tools.count("pay")) == ("succeeded", 3, 1)


def test_a_write_that_was_held_back_does_not_run_when_a_reviewer_has_its_step_tried_again():
    held = {"tool": "pay", "breakpoints": ["on_failure"]}
    story = play(arranged("refinement", {"tool": "pay"}, held), parts={}).when(decided("retry")).play()
    assert ([each.kind for each in story.view.reviews], len(story.all("tool.requested"))) == (["on_failure"] * 2, 1)


def test_a_draft_that_wrote_can_still_be_read_and_reviewed():
    story = play(arranged("refinement", {"tool": "pay"}, {"tool": "look"}, {"review": "Well?"}), parts={})
    assert story.started == ["pay", "look", "review"]


def test_secrets_that_a_reference_puts_into_text_are_masked_in_the_handoff():
    told = {"agent": "b", "input": "Summarise: ${steps.a.output}"}
    story = play(arranged("sequential", *agents("a"), told), parts={"a": {"password": "hunter2"}, "b": ""})
    assert story.view.handoffs[1].packet.objective == 'Summarise: {"password": "***"}'


def test_no_frame_shows_a_secret_that_a_question_a_plan_or_a_reviewer_quotes():
    planned = {
        "strategy": "pipeline",
        "roles": {"reviewer": {"agent": "a"}},
        "input": {"steps": [{"task": "${input}"}]},
    }
    planned["roles"]["executor"] = {"agent": "a"}
    story = play(arranged("sequential", planned, {"review": "Use ${input}?"}), parts={"a": "ok"}, input={"token": "s3"})
    story.when(decided("reject", feedback='Not {"token": "s3"}'))
    frames = [
        frame(it.seq, it.time, it.data.TYPE, it.data.VERSION, it.step, "", it.data.to_bytes()) for it in story.log
    ]
    assert 'Review asked: Use {"token":"***"}?' in [each["summary"] for each in frames]
    assert [each["type"] for each in frames if "s3" in str(each)] == []


def test_a_fan_over_too_many_items_says_so():
    assert play(fan(), parts={"a": ""}, input=[0] * 1001).view.error.code == "too_many_members"


def test_the_handoff_of_a_review_that_sends_work_back_is_to_be_tried_again_and_not_cancelled():
    story = play(arranged("sequential", *agents("a"), {"review": "Well?"}), parts={"a": "Red"})
    states = [each.status for each in story.when(decided("retry")).play().view.handoffs[1].history]
    assert states[3:] == ["blocked", "running", "retry_requested", "running", "blocked"]


def test_in_a_debate_any_other_member_that_wrote_keeps_its_answer():
    story = play(arranged("debate", {"tool": "pay", "args": {"n": 5}}, *agents("b"), rounds=2), parts={"b": "No"})
    assert story.started == ["round-1-pay", "round-1-b", "round-2-b", "synthesis"]
    assert (len(story.all("tool.requested")), story.view.output["dissent"]) == (1, {"pay": 5, "b": "No"})


def test_a_coordinator_whose_write_would_be_repeated_hands_nothing_on():
    boss = {"tool": "pay", "args": {"n": {"tasks": [{"to": "a", "task": "Go"}]}}}
    story = play(arranged("delegation_chain", boss, *agents("a")), parts={"a": "Done"})
    assert (story.started, story.view.error.code) == (["pay"], "bad_delegation")


@pytest.mark.parametrize(
    ("attempt", "stands"),
    [
        ({"score": 9, "confidence": 0.7}, True),
        ({"score": 9, "confidence": 0.6}, False),
        ({"score": 9}, False),
        ({"score": 1, "confidence": 1}, False),
    ],
)
def test_a_juniors_answer_stands_only_if_it_is_sure_and_passes_its_gates(attempt, stands):
    teaching = arranged("teaching", {"agent": "junior", "gates": [{"metric": "score", "min": 5}]}, {"agent": "expert"})
    story = play(teaching, parts={"junior": attempt, "expert": "Better"})
    assert (story.view.output != "Better") == stands
    assert stands or f'"score": {attempt["score"]}' in story.heard["expert"]


def test_in_a_refinement_each_sees_only_the_draft_before_it():
    story = play(arranged("refinement", *agents("a", "b", "c")), parts={"a": "First", "b": "Second", "c": "Third"})
    assert (story.view.output, "Second" in story.heard["c"], "First" in story.heard["c"]) == ("Third", True, False)


@pytest.mark.parametrize(
    ("answer", "runs"),
    [
        ("Billing.", "billing"),
        ({"route": "legal", "why": "not billing"}, "legal"),
        ("billing or legal", None),
        ("rebilling", None),
    ],
)
def test_an_adaptive_team_runs_the_one_specialist_that_is_named(answer, runs):
    story = play(
        arranged("adaptive", *agents("sorter", "billing", "legal")),
        parts={"sorter": answer, "billing": "B", "legal": "L"},
    )
    assert (story.started[1:], "- legal: The legal" in story.heard["sorter"]) == ([runs] if runs else [], True)
    assert runs or story.view.error.code == "no_specialist"


@pytest.mark.parametrize(("n", "output"), [(1, "small"), (50, "large"), (500, "huge")])
def test_a_condition_picks_the_branch_and_the_first_case_wins(n, output):
    def says(n):
        return {"tool": "look", "args": {"n": n}}

    cases = [
        {"when": {"steps.size.output": {"$gt": least}}, "then": says(name)}
        for least, name in ((100, "huge"), (10, "large"))
    ]
    size = {"id": "size", **says(n)}
    assert (
        play(
            arranged("sequential", size, {"strategy": "multi_conditional", "cases": cases, "default": says("small")})
        ).view.output
        == output
    )
    branch = {"strategy": "conditional", "when": {"output": {"$gt": 10}}, "then": says("large")}
    assert play(arranged("sequential", size, branch)).view.output == ("large" if n > 10 else n)


@pytest.mark.parametrize(("verdict", "started"), [({"holds": True}, "a"), ({"holds": False}, "b"), ("Probably", None)])
def test_a_sentence_is_judged_in_a_recorded_call_and_an_unreadable_verdict_takes_no_branch(verdict, started):
    conditional = arranged("conditional", when="The customer is angry", then={"agent": "a"}, **{"else": {"agent": "b"}})
    story = play(conditional, parts={"roundel-judge": verdict, "a": "A", "b": "B"}, input="Grr")
    assert story.started == ["judge", *filter(None, [started])]
    assert ("is angry" in story.heard["judge"], "Grr" in story.heard["judge"]) == (True, True)


@pytest.mark.parametrize("strategy", ["nested", "nested_sequential"])
def test_a_nested_team_gets_the_input_that_is_mapped_for_it(strategy):
    inner = {"name": "inner", "steps": [{"tool": "look", "args": {"n": "${input.x}"}}]}
    assert (
        play(arranged(strategy, {"workflow": "inner", "input": {"x": "${input.y}"}}), inner, input={"y": 3}).view.output
        == 3
    )


def test_a_tool_enhanced_agent_has_every_tool_that_is_not_denied():
    tools = [tool.name for tool in Troupe(arranged("tool_enhanced", *agents("a")), parts={"a": "Hi"}).prompt.tools]
    assert ("pay" in tools, "mail" in tools) == (True, False)


def test_prompt_cached_members_share_one_prefix_and_the_cached_tokens_are_reported():
    team = arranged("prompt_cached_sequential", *agents("a", "b"))
    story = play(
        team, agent("a", prompt="Sum up."), agent("b", prompt="Check."), parts={"a": "S", "b": "C"}, input="A long text"
    )
    first, second = story.prompts.values()
    assert (first.system == second.system, first.system.endswith("A long text"), first.settings.caching) == (
        True,
        True,
        True,
    )
    assert (story.heard["b"][:6], story.view.output) == ("Check.", {"output": "C", "cached_tokens": 14})


def test_a_coordinator_delegates_specialists_may_too_and_each_sums_up():
    parts = {
        "boss": [{"tasks": [{"to": "a", "task": "Count"}, {"to": "b", "task": "Weigh"}]}, "All done"],
        "a": [{"tasks": [{"to": "b", "task": "Help count"}]}, "Counted"],
        "b": ["Weighed", "Helped"],
    }
    story = play(arranged("delegation_chain", *agents("boss", "a", "b")), parts=parts)
    assert story.started == ["boss", "task-1-a", "task-2-b", "task-1-1-b", "task-1-a-synthesis", "boss-synthesis"]
    assert ("Helped" in story.heard["task-1-a-synthesis"], "Counted" in story.heard["boss-synthesis"]) == (True, True)
    assert (story.view.output, story.view.handoffs[3].source) == ("All done", "team/task-1-a")
    parts["a"] = {"tasks": [{"to": "a", "task": "Again"}]}
    assert (
        play(arranged("delegation_chain", *agents("boss", "a", "b")), parts=parts).view.error.code == "bad_delegation"
    )


@pytest.mark.parametrize(("coverage", "reasons"), [(90, True), (70, False), (None, False)])
def test_two_phases_reason_only_if_what_was_gathered_passes_the_gates(coverage, reasons):
    gates = [
        {"metric": "coverage", "min": 80, "member": "b"},
        {"name": "speed", "metric": "ms", "max": 5, "required": False},
    ]
    parts = {"a": {"ms": 9}, "b": {"metrics": {"coverage": coverage}}, "c": "Ship"}
    story = Troupe(arranged("two_phase", *agents("a", "b", "c"), gates=gates), parts=parts)
    assert story.started == ["a", "b"]
    assert (story.play().view.output == "Ship", [each.passed for each in story.all("gate.evaluated")]) == (
        reasons,
        [False, reasons, False],
    )
    assert reasons or story.view.error.code == "gate_failed"


def test_a_skill_fills_its_prompt_in_once():
    skill = {"kind": "skill", "name": "greet", "prompt": "Greet ${input.name}."}
    story = play(arranged("sequential", {"skill": "greet"}), skill, parts={"greet": "Hi"}, input={"name": "${input}"})
    assert (story.heard["greet"], story.view.output) == ("Greet ${input}.", "Hi")
    assert Troupe(skill, input={}).view.error.code == "bad_reference"


def fan(**keys):
    return arranged("sequential", {"agent": "a", "for_each": "${input}", "input": "${index}: ${item.x}", **keys})


def test_a_fan_keeps_its_order_and_its_concurrency_and_a_bad_item_costs_only_itself():
    items = [{"x": "a"}, {"x": "bad"}, "no x", {"x": "d"}, {"x": "e"}]
    story = Troupe(fan(concurrency=2), parts={"a": lambda text: FAILS if "bad" in text else text}, input=items)
    story.play(until=lambda story: len(story.run.requests) > 2)
    outcomes = [(each["success"], each["output"] or each["error"]["code"]) for each in story.view.output]
    assert outcomes == [
        (True, "0: a"),
        (False, "model_request"),
        (False, "bad_reference"),
        (True, "3: d"),
        (True, "4: e"),
    ]
    assert [each["index"] for each in story.view.output] == [0, 1, 2, 3, 4]


def test_a_fan_stops_at_max_failures_and_needs_a_list():
    story = play(fan(concurrency=1, max_failures=1), parts={"a": FAILS}, input=[{"x": 1}] * 9)
    assert (story.view.error.code, story.times["a"]) == ("too_many_failures", 2)
    assert [play(fan(), parts={"a": ""}, input=each).view.status for each in ([], "text", [0] * 1001)] == [
        "succeeded",
        "failed",
        "failed",
    ]


def test_an_item_reaches_a_team_inside_its_fan():
    inner = [
        {"id": "x", "tool": "look", "args": {"n": "${item}"}},
        {"tool": "look", "args": {"n": "${index}-${steps.x.output}"}},
    ]
    story = play(arranged("sequential", {"strategy": "sequential", "members": inner, "for_each": ["a", "b"]}))
    assert [each["output"] for each in story.view.output] == ["0-a", "1-b"]


def test_a_review_is_asked_again_whatever_becomes_of_the_work_that_it_sent_back():
    team = arranged("sequential", {"agent": "a"}, {"review": "Pay?"}, {"tool": "pay"}, retries=1, timeout_seconds=9)
    story = (
        play(team, parts={"a": ["Draft", "Better"]})
        .when(decided("retry"), seconds_pass(9))
        .play()
        .when(seconds_pass(1))
        .play()
    )
    assert ([each.status for each in story.view.reviews], story.all("tool.requested")) == (["decided", "pending"], [])


def test_what_a_review_replaces_is_replaced_for_all_that_come_after():
    members = {"agent": "a"}, {"review": "Pay?"}, {"tool": "pay", "args": {"n": "${steps.a.output}"}}, {"agent": "b"}
    story = (
        play(arranged("sequential", *members), parts={"a": "500", "b": "Told"})
        .when(decided("modify", value="50"))
        .play()
    )
    assert (story.all("tool.requested")[0].arguments, "500" in story.heard["b"]) == ({"n": "50"}, False)


def test_a_teams_leave_to_go_on_does_not_pass_over_a_review_inside_a_member():
    inner = {"strategy": "sequential", "members": [{"review": "Pay?"}]}
    leave, named = {"on_error": "continue"}, inner | {"name": "asking"}
    for member, status in ((inner, "failed"), (inner | leave, "failed"), ({"team": "asking"} | leave, "succeeded")):
        story = play(arranged("sequential", member, {"tool": "pay"}, **leave), named)
        assert story.when(decided("reject")).play().view.status == status


@pytest.mark.parametrize(
    "member",
    [
        {"review": "${item}?", "for_each": [1]},
        {"strategy": "sequential", "members": [{"review": "Pay?"}], "for_each": [1]},
        {"strategy": "parallel", "members": [{"tool": "look", "args": {"fail": 1}}, {"review": "Pay?"}]},
        {
            "strategy": "teaching",
            "members": [{"strategy": "parallel", "members": [{"agent": "a"}, {"review": "Pay?"}]}, {"tool": "pay"}],
        },
    ],
)
def test_no_other_failure_hides_a_rejection(member):
    story = play(arranged("sequential", member, {"tool": "pay"}, on_error="continue"), parts={"a": FAILS})
    assert (story.when(decided("reject")).play().view.status, "pay" in [each.name for each in story.view.steps]) == (
        "failed",
        False,
    )


def test_a_review_that_is_never_answered_is_not_passed_over_either():
    inner = {"strategy": "sequential", "members": [{"review": "Pay?"}], "timeout_seconds": 1}
    assert (
        play(arranged("sequential", inner, {"tool": "pay"}, on_error="continue")).when(seconds_pass(1)).view.status
        == "failed"
    )


def test_an_edit_reaches_back_through_earlier_reviews_and_is_not_offered_beside_another_review():
    pay = {"tool": "pay", "args": {"n": "${steps.a.output}"}}
    story = play(
        arranged("sequential", {"agent": "a"}, {"review": "One?"}, {"review": "Two?"}, pay), parts={"a": "500"}
    )
    assert story.when(decided("approve"), decided("modify", value="50")).all("tool.requested")[0].arguments == {
        "n": "50"
    }
    both = {
        "strategy": "parallel",
        "members": [{"review": "One?"}, {"strategy": "sequential", "members": [{"review": "Two?"}]}],
    }
    story = play(arranged("sequential", {"agent": "a"}, both, pay), parts={"a": "500"})
    assert [each.options for each in story.view.reviews] == [("approve", "reject", "abort")] * 2


def test_a_teams_gate_stops_it_at_a_fan_too():
    team = arranged(
        "two_phase", {"agent": "a", "for_each": [1, 2]}, {"tool": "pay"}, gates=[{"metric": "confidence", "min": 0.5}]
    )
    assert play(team, parts={"a": "Confidence: 0.1"}).view.error.code == "too_many_failures"


@pytest.mark.parametrize(("said", "status"), [({}, "failed"), ({"max_failures": 2}, "succeeded")])
def test_only_max_failures_takes_a_fan_past_a_gate_of_its_items(said, status):
    gated = {"agent": "a", "gates": [{"metric": "confidence", "min": 0.5}]}
    for item in (gated, {"strategy": "sequential", "members": [gated]}):
        team = arranged("sequential", item | {"for_each": [1, 2]} | said, {"tool": "pay"})
        assert play(team, parts={"a": "Confidence: 0.1"}).view.status == status


def test_work_that_was_sent_back_and_then_failed_is_not_passed_over():
    inner = {"strategy": "sequential", "members": [{"agent": "a"}, {"review": "Pay?"}]}
    story = play(arranged("sequential", inner, {"tool": "pay"}, on_error="continue"), parts={"a": ["Draft", FAILS]})
    assert (story.when(decided("retry")).play().view.status, story.all("tool.requested")) == ("failed", [])


def test_nothing_more_is_delegated_after_a_rejection():
    parts = {
        "boss": {"tasks": [{"to": "m", "task": "Pay"}, {"to": "r", "task": "Ask"}]},
        "m": {"tasks": [{"to": "pay", "task": "Now"}]},
    }
    team = arranged("delegation_chain", *agents("boss", "m"), {"id": "r", "review": "Pay?"}, {"tool": "pay"})
    story = play(team, parts=parts).when(decided("reject")).play()
    assert (story.view.error.code, story.all("tool.requested")) == ("rejected", [])


@pytest.mark.parametrize(
    ("boss", "started", "status"),
    [
        ({"score": 1}, ["boss"], "succeeded"),
        ({"score": 0}, ["boss"], "failed"),
        ([{"tasks": [{"to": "a", "task": "Go"}]}, {"score": 0}], ["boss", "task-1-a", "boss-synthesis"], "failed"),
    ],
)
def test_gates_are_about_a_coordinators_answer_and_never_have_it_work_twice(boss, started, status):
    team = arranged("delegation_chain", *agents("boss", "a"), gates=[{"metric": "score", "min": 1}])
    story = play(team, parts={"boss": boss, "a": {"score": 1}})
    assert (story.started, story.view.status) == (started, status)


def test_a_teams_retry_does_only_the_failed_items_of_a_fan_again():
    items = {"tool": "look", "args": {"fail": "${item}"}, "for_each": [0, 1], "max_failures": 0}
    story = play(arranged("sequential", items, retries=1)).when(seconds_pass(1)).play()
    assert [each.arguments["fail"] for each in story.all("tool.requested")] == [0, 1, 1]


def test_secrets_in_an_answer_that_is_json_text_are_masked_in_its_handoff():
    story = play(
        arranged("sequential", *agents("a", "b")), parts={"a": {"password": 'hun"ter2', "max_tokens": 5}, "b": ""}
    )
    assert story.view.handoffs[1].packet.summary == 'a: {"password": "***", "max_tokens": 5}'


@pytest.mark.parametrize(("keys", "started"), [({}, ["review"]), ({"on_error": "continue"}, ["review", "pay"])])
def test_a_strategy_that_does_not_look_cannot_go_past_a_rejection(keys, started):
    def heedless(team, task):
        return [team.run(member, task) for member in team.members][-1]

    story = play(arranged("own", {"review": "Pay?", **keys}, {"tool": "pay"}), strategy=heedless)
    assert (story.when(decided("reject")).play().started, story.view.status == "failed") == (started, not keys)


ASKED = {"review": "Pay ${input.n}?"}
PAYS = {"tool": "pay", "args": {"n": "${input.n}"}}


@pytest.mark.parametrize(
    ("members", "editable"),
    [
        ([ASKED], True),
        ([ASKED, {"tool": "pay", "args": {"n": "${steps.review.output.n}"}}], True),
        ([ASKED, {"tool": "pay", "for_each": "${steps.review.output.all}", "args": {"n": "${item}"}}], True),
        ([ASKED, {"team": "paying", "input": "${steps.review.output}"}], True),
        ([ASKED, PAYS], False),
        ([ASKED, ASKED], False),
        ([ASKED, {"strategy": "pipeline"}], False),
        ([ASKED, {"strategy": "conditional", "when": {"input": {"$ne": 1}}, "then": {"tool": "pay"}}], False),
        ([{"strategy": "refinement", "members": [ASKED, *agents("a", "a")]}], False),
        ([{"strategy": "nested_sequential", "members": [ASKED]}, *agents("a")], False),
        ([ASKED, {"team": "paying"}], False),
        ([{"strategy": "conditional", "when": {"input.n": 500}, "then": ASKED}, PAYS], False),
    ],
)
def test_a_review_of_the_input_cannot_be_edited_if_a_later_member_would_use_the_original(members, editable):
    story = play(
        arranged("sequential", *members), arranged("sequential", PAYS, name="paying"), agent("a"), input={"n": 500}
    )
    assert ("modify" in story.view.reviews[0].options) == editable


def test_an_agent_is_not_given_an_input_that_a_reviewer_has_replaced():
    story = play(arranged("sequential", {"review": "Well?"}, *agents("a")), parts={"a": ""}, input="Pay 700")
    heard = story.when(decided("modify", value="Pay 50")).play().heard["a"]
    assert ("Pay 50" in heard, "700" in heard) == (True, False)


def test_a_teams_retry_redoes_the_member_whose_failure_it_reports_though_another_ran_after_it():
    def tidy(team, task):
        work, _ = (team.run(member, task) for member in team.members)
        return work

    failing = {"tool": "look", "args": {"fail": 1}}
    story = play(arranged("own", failing, {"tool": "pay"}, retries=1), strategy=tidy).when(seconds_pass(1)).play()
    assert [each.tool for each in story.all("tool.requested")] == ["look", "pay", "look"]
