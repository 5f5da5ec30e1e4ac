from graphlib import TopologicalSorter
from random import Random

import pytest

from roundel_contracts.definitions import Workflow
from roundel_core.strategies.order import awaited
from roundel_core.validation import ValidationContext, check_all
from tests.core.story import TOOLS, agent, asks, decided, given, is_lost
from tests.core.troupe import agents, arranged, play

START = {"id": "start", "type": "trigger"}


def look(id, n=None):
    return {"id": id, "type": "tool", "tool": "look", "args": {"n": id if n is None else n}}


def flow(nodes, *edges):
    """An edge is its two ends, with a space between them, or that and its `when`."""
    pairs = [(each, None) if isinstance(each, str) else each for each in edges]
    return {
        "name": "flow",
        "nodes": [START, *nodes],
        "edges": [dict(zip(("from", "to"), ends.split(), strict=True), when=when) for ends, when in pairs],
    }


def test_branches_run_at_once_and_a_join_waits_for_the_longer():
    nodes = [*map(look, "abc"), look("join", "${steps.a.output}${steps.c.output}")]
    story = play(flow(nodes, "start a", "start b", "b c", "a join", "c join"))
    assert (story.started, story.view.output) == (["a", "b", "c", "join"], "ac")


@pytest.mark.parametrize(("n", "output"), [(9, {"was": 9}), (1, "small")])
def test_a_condition_node_picks_its_edges_and_an_output_node_gives_the_result(n, output):
    nodes = [
        look("size", "${input}"),
        {"id": "big", "type": "condition", "when": {"output": {"$gt": 5}}},
        look("small"),
    ]
    nodes += [{"id": "out", "type": "output", "value": {"was": "${steps.size.output}"}}]
    assert (
        play(flow(nodes, "start size", "size big", ("big out", "yes"), ("big small", "no")), input=n).view.output
        == output
    )


def test_a_loop_sees_its_latest_results_and_stops_after_100_nodes():
    writer, done = {"id": "w", "type": "agent", "agent": "w"}, {"steps.w.output": "Good"}
    loop = flow([writer, look("end", "${steps.w.output}")], "start w", ("w w", {"$not": done}), ("w end", done))
    story = play(loop, parts={"w": ["Bad", "Worse", "Good"]})
    assert (story.started, story.view.output, "Worse" in story.heard["w-visit-3"]) == (
        ["w", "w-visit-2", "w-visit-3", "end"],
        "Good",
        True,
    )
    story = play(loop, parts={"w": "Bad"})
    assert (story.view.error.code, len(story.started)) == ("too_many_nodes", 99)
    assert len(play(loop | {"max_nodes": 10}, parts={"w": "Bad"}).started) == 9


def test_a_review_node_stops_the_workflow_and_its_edit_is_what_later_edges_see():
    nodes = [look("a", 500), {"id": "ok", "type": "review", "review": "Pay?"}, look("small"), look("large")]
    gated = flow(nodes, "start a", "a ok", ("ok small", {"steps.a.output": 50}), ("ok large", {"steps.a.output": 500}))
    assert play(gated).when(decided("modify", value=50)).play().view.output == "small"
    assert play(gated).when(decided("reject")).view.error.code == "rejected"


def flaws(*documents):
    checked = check_all([*documents, agent("a"), agent("b")], ValidationContext({}, TOOLS, ["default"]))
    return "\n".join(str(flaw) for _, found in checked for flaw in found)


def test_every_problem_of_a_graph_is_found_at_once():
    def bare(id, **keys):
        return {"id": id, "type": "agent", "agent": "a", **keys}

    nodes = [
        bare("x", input="${steps.y.output}"),
        bare("x"),
        bare("y"),
        bare("lost"),
        {"id": "again", "type": "output", "cron": "*"},
    ]
    found = flaws(flow(nodes, "start x", "x y", "x nowhere", "lost start", ("y again", {"output": {"$big": 1}})))
    for expected in (
        "'y' has not finished",
        "Another member has the id 'x'",
        "to 'lost'",
        "no node 'nowhere'",
        "to the trigger",
        "no operator '$big'",
        "cron: A node",
    ):
        assert expected in found
    assert "exactly one node of the type trigger, and this has 2" in flaws(flow([START | {"id": "two"}]))


@pytest.mark.parametrize(
    ("team", "expected"),
    [
        (arranged("teaching", *agents("a")), "teaching takes exactly 2 `members`, and has 1"),
        (arranged("debate", *agents("a")), "at least 2"),
        (arranged("sequential", *agents("a"), rounds=2), "rounds: sequential has no use"),
        (arranged("conditional", when={"input.x": 1}), "then: conditional needs this key"),
        (arranged("conditional", when={"inptu.x": 1}, then={"agent": "a"}), "A path begins with"),
        (arranged("conditional", when={"input.x": {"gt": 1}}, then={"agent": "a"}), "Write $gt"),
        (arranged("conditional", when={"steps.a.output": 1}, then={"agent": "a"}), "has not finished"),
        (arranged("adaptive", *agents("a", "b"), {"agent": "a", "input": "${steps.b.output}"}), "'b' has not finished"),
        (arranged("sequential", {"agent": "a", "input": "${item}"}), "It comes with `for_each`"),
        (arranged("sequential", {"agent": "a", "concurrency": 2}), "go with `for_each`"),
        (arranged("sequential", {"skill": "a"}), "Write `agent: a`"),
        (arranged("sequential", *agents("a"), gates=[{"metric": "x", "min": 1, "member": "c"}]), "no member 'c'"),
        (arranged("sequential", *agents("a"), gates=[{"metric": "x"}]), "Give `min`, `max` or both"),
        (arranged("pipeline", roles={"planner": {"agent": "c"}}), "roles.planner.agent: There is no agent 'c'"),
        (arranged("conditional", when={}, then={"agent": "a"}), "always holds"),
        (arranged("conditional", when="input.amount > 100", then={"agent": "a"}), "Give paths"),
        (arranged("debate", *agents("a"), {"agent": "b", "input": "${steps.a.output}"}), "'a' has not finished"),
        (flow([{"id": "c", "type": "condition"}], "start c"), "Give it a `when`"),
        (flow([look("a") | {"type": "tol"}], "start a", "a b"), "no node 'b'"),
        (arranged("graph"), "Put it in workflows/"),
        (arranged("sequential", {"tool": "pay"}, breakpoints={"manual": ["payy"]}), "Did you mean 'pay'"),
    ],
)
def test_a_mistake_in_a_team_is_named_before_any_run(team, expected):
    assert expected in flaws(team)


def test_a_cycle_through_a_workflow_and_a_team_is_refused():
    assert "team → flow → team" in flaws(
        arranged("nested", {"workflow": "flow"}), {"name": "flow", "steps": [{"team": "team"}]}
    )


def review(id, **keys):
    return {"id": id, "type": "review", "review": "Well?", **keys}


def test_a_join_waits_for_a_loop_that_can_still_reach_it():
    nodes = [*map(look, ("d", "x", "fix", "pay")), review("r", on_error="continue")]
    story = play(flow(nodes, "start d", "start x", "x pay", "d r", ("r fix", False), "fix d", ("r pay", True)))
    assert story.when(decided("reject")).play().when(decided("approve")).play().started == [
        "d",
        "x",
        "r",
        "fix",
        "d-visit-2",
        "r-visit-2",
        "pay",
    ]


def test_work_can_be_sent_back_only_by_a_review_that_alone_has_seen_it():
    def offered(nodes, *edges):
        return "retry" in play(flow([look("d"), review("r"), *nodes], "start d", *edges)).view.reviews[0].options

    condition = {"id": "c", "type": "condition", "when": {"output": "d"}}
    assert (offered([], "d r"), offered([look("x")], "d r", "d x"), offered([condition], "d c", "c r")) == (
        True,
        False,
        False,
    )


def test_a_review_at_a_join_shows_every_branch():
    (asked,) = play(flow([*map(look, "ab"), review("r")], "start a", "start b", "a r", "b r")).view.reviews
    assert (asked.context["output"], "modify" in asked.options) == ({"a": "a", "b": "b"}, False)


@pytest.mark.parametrize("when", [True, {"steps.draft.success": True}])
def test_a_result_that_a_person_rejected_is_no_success(when):
    draft = look("draft") | {"on_error": "continue", "breakpoints": {"after_result": "every"}}
    story = play(flow([draft, look("yes"), look("no")], "start draft", ("draft yes", when), ("draft no", False)))
    assert story.when(decided("reject")).play().started == ["draft", "no"]


@pytest.mark.parametrize(
    ("event", "path", "flaw"),
    [
        ("run.failed", "data.error.code", ""),
        ("run.*", "data.error.code", ""),
        ("*", "data.target", ""),
        ("run.started", "data.input.order[0].id", ""),
        ("run.started", "data.metadata.team", ""),
        ("review.requested", "data.votes.0.principal", ""),
        ("review.requested", "data.context.arguments.cents", ""),
        ("tool.completed", "actor", ""),
        ("run.failed", "data.eror.code", "Did you mean 'data.error'?"),
        ("run.failed", "data.error.cod", "Did you mean 'data.error.code'?"),
        ("run.failed", "data.error.code.more", "'data.error.code.more'"),
        ("run.failed", "data.target", "'data.target'"),
        ("run.started", "target", "data.target"),
        ("review.requested", "data.votes.principal", "'data.votes.principal'"),
    ],
)
def test_a_triggers_condition_looks_only_where_its_events_have_something(event, path, flaw):
    found = flaws(flow([]) | {"nodes": [START | {"event": event, "when": {path: 1}}]})
    assert flaw in found and bool(found) == bool(flaw)


@pytest.mark.parametrize("ways_in", [("start pay", "start ok"), ("start ok", "start pay")])
def test_a_loop_with_two_ways_in_is_refused_since_its_join_could_run_before_its_review(ways_in):
    nodes = [look("pay"), {"id": "ok", "type": "review", "review": "Pay?"}]
    assert "can be entered at two of its nodes" in flaws(flow(nodes, *ways_in, "ok pay", ("pay ok", False)))


@pytest.mark.parametrize("branches", [("head pay", "head ok"), ("head ok", "head pay")])
def test_a_join_inside_a_loop_waits_for_its_review_in_any_order_of_edges(branches):
    nodes = [look("head"), look("pay"), {"id": "ok", "type": "review", "review": "Pay?"}]
    story = play(flow(nodes, "start head", *branches, "ok pay", ("pay head", False)))
    assert story.started == ["head", "ok"]
    assert story.when(decided("approve")).play().started == ["head", "ok", "pay"]


def test_a_join_in_a_loop_waits_for_a_review_that_reaches_it_by_way_of_an_inner_loop():
    approved = {"id": "fit", "type": "condition", "when": {"steps.ok.success": True}}
    nodes = [*map(look, ("head", "work", "draft", "pay")), approved, {"id": "ok", "type": "review", "review": "Pay?"}]
    inner = ("head draft", "draft fit", ("fit pay", True), ("fit ok", False), "ok draft")
    story = play(flow(nodes, "start head", "head work", "work pay", *inner, ("pay head", False)))
    assert story.started == ["head", "work", "draft", "ok"]
    assert story.when(decided("approve")).play().started[4:] == ["draft-visit-2", "pay"]


def test_in_no_valid_workflow_do_nodes_wait_for_each_other():
    random, valid = Random(0), 0
    for _ in range(400):
        pairs = [(random.choice(["start", *"abcdef"[:nth]]), id) for nth, id in enumerate("abcdef")]
        pairs += [random.choices("abcdef", k=2) for _ in range(4)]
        workflow = flow([{**look(id), "args": {}} for id in "abcdef"], *map(" ".join, pairs))
        if not flaws(workflow):
            valid += 1
            TopologicalSorter(awaited("start", Workflow(**workflow).edges)).prepare()
    assert valid > 100


@pytest.mark.parametrize(
    "work",
    [
        {"type": "tool", "tool": "pay"},
        {"type": "tool", "tool": "pay", "for_each": [1]},
        {"type": "team", "strategy": "sequential", "members": [{"tool": "pay"}]},
    ],
)
def test_a_loop_that_comes_back_to_a_write_whose_outcome_is_unknown_asks(work):
    story = given(flow([{"id": "pay", "on_error": "continue", **work}], "start pay", "pay pay"))
    story.when(is_lost("pay"), decided("reject"), asks("pay"))
    assert (story.view.reviews[-1].kind, story.view.reviews[-1].context["earlier"]["outcome"]) == ("repeat", "unknown")
    assert [each.check_only for each in story.all("tool.requested")] == [False, True]


@pytest.mark.parametrize(
    ("when", "editable"), [({"output.n": 5}, True), ({"input.n": 5}, False), ("It is small.", False)]
)
def test_a_review_of_the_input_cannot_be_edited_if_an_edge_would_judge_the_original(when, editable):
    story = play(flow([{"id": "ok", "type": "review", "review": "Pay?"}, look("pay")], "start ok", ("ok pay", when)))
    assert ("modify" in story.view.reviews[0].options) == editable
