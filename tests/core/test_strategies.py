"""What makes each strategy the one that it is."""

import pytest

from tests.core.story import agent, seconds_pass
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


def test_a_fan_over_too_many_items_says_so():
    assert play(fan(), parts={"a": ""}, input=[0] * 1001).view.error.code == "too_many_members"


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
    story = Troupe(
        fan(concurrency=2, max_failures=2), parts={"a": lambda text: FAILS if "bad" in text else text}, input=items
    )
    story.play(until=lambda story: len(story.run.effects) > 2)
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


def test_a_teams_retry_redoes_the_member_whose_failure_it_reports_though_another_ran_after_it():
    def tidy(team, task):
        work, _ = (team.run(member, task) for member in team.members)
        return work

    failing = {"tool": "look", "args": {"fail": 1}}
    story = play(arranged("own", failing, {"tool": "pay"}, retries=1), strategy=tidy).when(seconds_pass(1)).play()
    assert [each.tool for each in story.all("tool.requested")] == ["look", "pay", "look"]
