"""A team that would start too many members at once is refused before any run, or else before they start."""

import pytest

from roundel_core.validation import ValidationContext, check_all
from tests.core.troupe import play

ASK = {"review": "Go on?"}
WIDE = {"team": "wide"}
IF = {"strategy": "conditional", "when": {"input.wanted": True}, "then": WIDE}


def of(strategy, *members, **keys):
    return {"strategy": strategy, "members": list(members), **keys}


def graph(**edge):
    nodes = [{"id": f"n{nth}", "type": "team", **WIDE} for nth in range(4)]
    edges = [{"from": "start", "to": node["id"], **edge} for node in nodes]
    return {"nodes": [{"id": "start", "type": "trigger"}, *nodes], "edges": edges}


def flaws(team, **limits):
    documents = [{"name": "outer", **team}, of("parallel", *[ASK] * 999, name="wide")]
    return [flaw for _, found in check_all(documents, ValidationContext({}, {}, [], **limits)) for flaw in found]


@pytest.mark.parametrize(
    ("team", "path", "count"),
    [
        (of("parallel", *[WIDE] * 1000), (), 1_000_000),
        (of("parallel", WIDE, WIDE, WIDE, ASK), (), 3001),
        (of("sequential", ASK, of("debate", *[WIDE] * 4)), ("members", 1), 4000),
        (of("two_phase", *[WIDE] * 5), (), 4000),
        (of("sequential", WIDE | {"for_each": [0] * 100}), (), 50_001),
        (of("parallel", *[ASK | {"for_each": [0] * 9}] * 400), (), 4000),
        (graph(), (), 4000),
        (of("parallel", *[IF | {"else": WIDE}] * 4), (), 4004),
    ],
)
def test_a_large_team_is_refused_with_its_place_its_size_and_the_limit(team, path, count):
    (flaw,) = flaws(team)
    assert flaw.path == path
    assert f"starts {count} members at once, and the limit is 3000" in flaw.message
    assert "ROUNDEL_MAX_FAN_OUT" in flaw.message


@pytest.mark.parametrize(
    "team",
    [
        of("parallel", WIDE, WIDE, WIDE),
        of("sequential", *[WIDE] * 100),
        of("parallel", *[of("sequential", ASK, WIDE)] * 10),
        of("two_phase", *[WIDE] * 5, gather=2),
        of("sequential", WIDE | {"for_each": [0] * 100, "concurrency": 2}),
        of("sequential", WIDE | {"for_each": "${input}"}),
        of("sequential", of("sequential", ASK | {"for_each": [0] * 1000, "concurrency": 1000}, for_each=[0] * 50)),
        graph(when={"input.wanted": True}),
    ],
)
def test_members_that_take_turns_or_may_never_start_are_not_counted(team):
    assert flaws(team) == []


def test_the_limit_rises_with_the_setting():
    assert flaws(of("parallel", *[WIDE] * 6), max_fan_out=2000) == []
    assert "the limit is 6000" in flaws(of("parallel", *[WIDE] * 7), max_fan_out=2000)[0].message


@pytest.mark.parametrize(
    "team",
    [of("own", *[WIDE] * 4), of("parallel", *[IF] * 4), {"kind": "workflow", **graph(when={"input.wanted": True})}],
)
def test_members_that_code_or_conditions_choose_are_refused_before_they_start(team):
    wide = of("parallel", *[ASK] * 999, name="wide")
    story = play(
        {"name": "outer", **team},
        wide,
        input={"wanted": True},
        strategy=lambda it, task: it.run_all(it.members, task)[0],
    )
    assert (story.view.error.code, story.view.reviews) == ("too_many_members", ())
    assert len(story.log) < 60
