"""Teams in the running product: the operator's strategies, teams built in Python, and the triage example."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from roundel import Agent, ApiError, Team
from tests.support.deployment import call, team
from tests.support.waiting import until

pytestmark = pytest.mark.long

TRIAGE = Path(__file__).parents[2] / "examples/triage"
STRATEGIES = """
from roundel import strategy
from roundel.strategies import Result

@strategy(least=2)
def backwards(team, task):
    "The last goes first."
    print("noise")
    return Result([team.run(member, task).output for member in reversed(team.members)])

@strategy
def endless(team, task):
    while True:
        pass

@strategy
def fickle(team, task):
    "before"
    team.run(team.members[0], task, key="before")
    return Result("done")
"""


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    files = {str(file.relative_to(TRIAGE)): file.read_text() for file in TRIAGE.glob("[ast]*/*.*")}
    files |= {"strategies/mine.py": STRATEGIES, "strategies/broken.py": "import nothing_at_all"}
    configuration = yaml.safe_load((TRIAGE / "roundel.yaml").read_text())
    return deploy_for_module(
        "dev", configuration=configuration, files=files, environment={"ROUNDEL_STRATEGY_SECONDS": "8"}
    )


def test_500_tickets_are_sorted_under_one_budget_and_the_bad_one_costs_only_itself(roundel):
    run = roundel.run("triage", json.loads(subprocess.check_output([sys.executable, TRIAGE / "tickets.py"])))
    (review,) = run.reviews
    assert json.loads(review.message.partition("? ")[2]) == {
        "paged": 100,
        "billing": 200,
        "question": 199,
        "unsorted": [137],
    }
    roundel.client.reviews.decide(review.id, "approve")
    assert (run.result(60)[:22], 0 < run.usage.cost_usd < 1) == ("The tickets are sorted", True)


def test_a_strategy_of_the_operators_runs_and_one_that_never_ends_fails_alone(roundel):
    endless = roundel.client.runs.start(team(call("echo"), strategy="endless"))
    run = roundel.run(team(call("echo", value=1), call("echo", value=2), strategy="backwards"))
    assert (run.output, [step.id for step in run.steps[1:]]) == ([2, 1], ["echo-2", "echo"])
    assert "took over 8 s" in roundel.ended(endless).error.message
    with pytest.raises(ApiError, match="at least 2"):
        roundel.run(team(call("echo"), strategy="backwards"))
    assert "The last goes first." in roundel.cli("strategies", "list").stdout
    assert "strategies/broken.py:1: This file cannot be imported: ModuleNotFoundError" in roundel.cli("validate").stderr


def test_a_strategy_that_changes_under_a_waiting_run_fails_that_run(roundel):
    run = roundel.run(team({"review": "Well?"}, strategy="fickle"))
    roundel.write({"strategies/mine.py": STRATEGIES.replace("before", "after")})
    until(lambda: "after" in [each.description for each in roundel.client.strategies()])
    roundel.client.reviews.decide(run.reviews[0].id, "approve")
    assert roundel.ended(run).error.code == "strategy_changed"


def test_a_team_that_is_built_in_python_runs_and_its_handoffs_are_listed(roundel):
    sorter = Agent("sorter", "Sort.", output_schema={"type": "object"})
    inner = Team("inner", "conditional", when={"output.class": "outage"}, then={"review": "Page?"}, else_=sorter)
    run = roundel.run(Team("outer", members=[{"agent": sorter, "id": "first"}, inner]), "It is down")

    def handoffs(**query):
        return [
            (each["source"], each["target"], each["status"])
            for each in roundel.http.get("/v1/handoffs", params=query).json()["items"]
        ]

    expected = [
        ("outer", "outer/first", "completed"),
        ("outer/first", "outer/inner", "running"),
        ("outer/first", "outer/inner/review", "blocked"),
    ]
    before = int(roundel.events(run)[0]["position"])
    assert handoffs(run=run.id) == handoffs(after=before) == expected
    assert (handoffs(run=run.id, status="blocked"), run.handoffs[0].packet.workspace) == (expected[2:], "default")
    listed = json.loads(roundel.cli("handoffs", "list", "--run", run.id, "--status", "blocked", "--json").stdout)
    assert [each["target"] for each in listed] == ["outer/inner/review"]
    assert (run.steps[1].confidence, run.steps[0].members) == (0.9, ("outer/first", "outer/inner"))


def test_a_workflow_is_drawn_exported_and_imported(roundel):
    flow = "nodes:\r\n- {id: go, type: trigger, on: manual}\r\n- {id: no, type: team, team: triage}\r\n"
    flow += "edges:\r\n- {from: go, to: no, when: {input.a: '\"]'}}\r\n"
    (roundel.project / "workflows").mkdir()
    (roundel.project / "workflows/flow.YML").write_bytes(flow.encode("utf-8-sig"))
    until(lambda: "flow" in [each.name for each in roundel.client.definitions.list()])
    assert roundel.cli("graph", "flow").stdout.splitlines() == [
        "flowchart TD",
        '    n_2(["go"])',
        '    n_1["no: triage"]',
        "    n_2 -->|#123;#34;input.a#34;:#34;#92;#34;#93;#34;#125;| n_1",
    ]
    assert 'subgraph n_1 ["tickets, for each"]' in roundel.cli("graph", "triage").stdout
    (roundel.folder / "flow.yaml").write_text(roundel.cli("definitions", "export", "flow").stdout)
    imported = json.loads(roundel.cli("definitions", "import", roundel.folder / "flow.yaml", "--json").stdout)
    assert {each["name"]: each["changed"] for each in imported} == dict.fromkeys(
        ["flow", "triage", "classifier", "summary"], False
    )
