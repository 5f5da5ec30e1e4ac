"""Edits to a project that a replay must not call the same."""

import json

from roundel_core.timeline.comparison import first_difference
from roundel_testing.replay import Project, recording_of
from tests.history.conftest import CONFIGURATION, code_of, seq_of
from tests.history.test_imports import rewritten
from tests.support.deployment import agent, call, team


def replayed(roundel, run, folder, *definitions, tools=None, configuration=CONFIGURATION):
    for each in ("tools", "teams", "workflows"):
        (folder / each).mkdir(parents=True)
    (folder / "tools/ledger_tools.py").write_text(tools or (roundel.project / "tools/ledger_tools.py").read_text())
    (folder / "roundel.yaml").write_text(json.dumps(configuration))
    for each in definitions:
        (folder / ("workflows" if "nodes" in each else "teams") / f"{each['name']}.yaml").write_text(json.dumps(each))
    return Project(folder).replay(run.export())


def approved(roundel, definition):
    roundel.client.definitions.apply([definition])
    run = roundel.run(definition["name"])
    for review in run.reviews:
        roundel.client.reviews.decide(review.id, "approve")
    return roundel.ended(run)


def workflow(*edges):
    nodes = [
        {"id": "start", "type": "trigger"},
        {"id": "ask", "type": "review", "review": "Go?"},
        {"id": "mail", "type": "tool", "tool": "send_email"},
        {"id": "done", "type": "output", "value": "Sent."},
    ]
    return {
        "name": "edited",
        "nodes": nodes,
        "edges": [dict(zip(("from", "to"), it.split(), strict=True)) for it in edges],
    }


IN_TURN = workflow("start ask", "ask mail", "mail done")
AT_ONCE = workflow("start ask", "start mail", "ask done", "mail done")


def test_a_call_that_no_longer_waits_for_its_review_differs(roundel, tmp_path):
    run = approved(roundel, IN_TURN)
    assert replayed(roundel, run, tmp_path / "same", IN_TURN).same
    found = replayed(roundel, run, tmp_path / "edited", AT_ONCE).difference
    assert (found.what, found.step, found.before) == ("call", "edited/mail", None)


def test_a_review_that_asks_less_differs(roundel, tmp_path):
    run = approved(roundel, team({"review": "Go?", "policy": {"role": "admin"}}, name="strict"))
    found = replayed(roundel, run, tmp_path, team({"review": "Go?"}, name="strict")).difference
    assert (found.what, "admin" in found.before, "admin" in found.after) == ("review", True, False)


def test_a_tools_edit_counts_in_a_project_that_has_no_definitions(roundel, tmp_path):
    run = roundel.run(agent("default", "echo"))
    assert replayed(roundel, run, tmp_path / "same").same
    tools = (roundel.project / "tools/ledger_tools.py").read_text().replace("echo(value", "echo(loud=False, value")
    assert replayed(roundel, run, tmp_path / "edited", tools=tools).difference.what == "prompt"


def test_a_number_and_the_text_of_it_differ(roundel):
    run = roundel.run(team(call("echo", value=7)))
    fork = run.fork(seq_of(roundel, run, "tool.completed"), tool_result="7").wait(30)
    found = first_difference(recording_of(run.export()), recording_of(fork.export()))
    assert (found.before, found.after) == ("echo returned\n7", 'echo returned\n"7"')


def test_a_definition_that_the_project_has_lost_differs(roundel, tmp_path):
    found = replayed(roundel, approved(roundel, team(call("echo"), name="lost")), tmp_path)
    assert (found.same, found.difference, "has no lost" in found.report()[0]) == (False, None, True)


def test_an_export_that_verifies_and_cannot_be_folded_is_refused_by_name(roundel):
    run = roundel.run("shop")
    broken = rewritten(run, tool_requested={"effect": "eff_none"})
    assert code_of(lambda: Project(roundel.project).replay(broken)) == "run_unreadable"
    assert code_of(lambda: first_difference(recording_of(run.export()), recording_of(broken))) == "run_unreadable"


def test_a_failure_in_other_words_is_the_same_and_one_that_is_mended_differs(roundel, tmp_path):
    def lost(reference):
        return team(call("echo", value=reference), name="lost")

    run = approved(roundel, lost("${input.a}"))
    assert run.error.code == "bad_reference"
    assert replayed(roundel, run, tmp_path / "reworded", lost("${input.b}")).same
    assert not replayed(roundel, run, tmp_path / "mended", lost("a")).same
