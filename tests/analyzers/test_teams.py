"""The built-in teams, in a running Roundel."""

import json

import pytest

from roundel_analyzers import release
from roundel_analyzers.reports import ReceivedReport
from roundel_contracts.gates import Gate
from roundel_project.built_in import built_in_definitions
from tests.analyzers.repositories import CLEAN, FAULTY, snapshot, write
from tests.support.fake_models import FakeModel, Says

SMALL = "from shop.prices import discount\n\n\ndef test_small():\n    assert discount(5) == 5\n"


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    return deploy_for_module("dev")


def approved(roundel, run):
    roundel.client.reviews.decide(roundel.pending(run)[0].id, "approve")
    ended = run.wait(90)
    failed = "**Verdict: fail.**" in str(ended.output)
    assert (ended.error and ended.error.code) == ("gate_failed" if failed else None)
    return ended.output


@pytest.mark.long
def test_each_planted_fault_is_found_at_its_line_and_the_report_is_whole(roundel):
    before = snapshot(folder := write(roundel.project / "faulty", FAULTY))
    run = roundel.run("release_review", {"path": "faulty"})
    assert "The verdict on faulty is fail. 5 of 7 gates passed." in run.reviews[0].message
    report = approved(roundel, run)
    for expected in (
        "**Verdict: fail.**",
        "`src/shop/orders.py:3` This import is part of a cycle: src/shop/orders.py → src/shop/stock.py → "
        "src/shop/prices.py → src/shop/orders.py",
        "`src/shop/stock.py:3` This import is part of a cycle",
        "`src/shop/prices.py:5` This import is part of a cycle",
        "`src/shop/prices.py:21` subprocess call with shell=True",
        "`src/shop/prices.py:15` The async function announce has no docstring.",
        "`src/shop/prices.py:10` No test takes the branch from here to line 12.",
    ):
        assert expected in report
    missed = {each["data"]["metric"] for each in roundel.events(run, "gate.evaluated") if not each["data"]["passed"]}
    assert (missed, snapshot(folder)) == ({"cycles", "high", "input.verdict.failed_checks"}, before)
    calls = [each["type"] for each in roundel.events(run) if each["type"] in ("tool.requested", "tool.completed")]
    assert calls[2:14] == ["tool.requested"] * 6 + ["tool.completed"] * 6


def test_the_clean_twin_passes(roundel):
    write(roundel.project / "clean", CLEAN)
    report = approved(roundel, roundel.run("release_review", "clean"))
    assert "**Verdict: pass.** 7 of 7 gates passed." in report
    assert [rule for rule in ("import-cycle", "B602", "undocumented", "uncovered") if rule in report] == []


def test_an_empty_folder_does_not_pass_and_a_rejected_review_gives_no_report(roundel):
    write(roundel.project / "empty", {})
    run = roundel.run("release_review", "empty")
    assert run.reviews[0].context["output"]["worst"] == [
        ". high cannot-run: The folder 'empty' is empty. Name the folder of a Python repository."
    ]
    assert "is fail. 0 of 7" in run.reviews[0].message
    roundel.client.reviews.decide(run.reviews[0].id, "reject")
    assert roundel.ended(run).error.code == "rejected"


@pytest.mark.parametrize(("input", "why"), [("absent", "no folder 'absent'"), ({"folder": "a"}, '{"path": FOLDER}')])
def test_an_input_that_names_no_folder_fails_the_run(roundel, input, why):
    assert why in roundel.run("release_review", input).error.message


def test_an_analyzer_with_no_report_fails_the_verdict_and_a_repositorys_text_stays_text():
    finding = {"file": "a`b.py", "line": 1, "severity": "low", "rule": "r", "message": "<img>\n# [a](b)\x1b"}
    reports = {"one": ReceivedReport(summary="Fine.", metrics={"n": 0}, findings=[finding]), "two": None}
    verdict = release.judge(reports, gates := [Gate(member="one", metric="n", max=0)])
    assert (verdict.verdict, verdict.reason) == ("fail", "1 of 1 gate passed. Could not run: two.")
    report = release.markdown("a", verdict, reports, gates, "![x](y) <img src=y>")
    assert "- a\\`b.py:1 \\<img\\> # \\[a\\](b)\ufffd (r)" in report and "! [x](y) < img" in report


def test_with_models_the_review_differs_only_by_its_summary():
    plain, richer = (built_in_definitions(with_models=each)["release_review"].members for each in (False, True))
    *same, report = (member for member in richer if not member.agent)
    assert (tuple(same), report.args) == (plain[:-1], plain[-1].args | {"summary": "${steps.summary.output}"})


@pytest.mark.long
def test_agents_add_a_summary_and_a_model_that_is_down_costs_only_that(deploy):
    def model(request):
        heard = " ".join(message.text for message in request.messages)
        if not request.tools:
            return Says("1. Mend prices.py:21 first." if "It is real." in heard else "No triage came.")
        if "def shout" in heard:
            return Says("It is real.")
        return Says(calls=[("read_file", {"path": "faulty/src/shop/prices.py"})])

    with FakeModel("openai-compatible", model) as server:
        roundel = deploy("dev", configuration={"models": {"default": server.config(retries={"times": 0})}})
        write(roundel.project / "faulty", FAULTY)
        report = approved(roundel, roundel.run("release_review", "faulty"))
    assert "Verdict: fail" in report and "1. Mend prices.py:21 first." in report.partition("## Priorities")[2]
    report = approved(roundel, roundel.run("release_review", "faulty"))
    assert "The agents gave no summary" in report and "`src/shop/prices.py:21`" in report


@pytest.mark.long
def test_the_generator_keeps_tests_that_pass_and_raise_coverage_and_no_others(deploy):
    answers = [SMALL.replace("== 5", "== 6"), "def test_nothing(): ...", SMALL]

    def model(request):
        assert "uncovered-branch" in request.messages[-1].text
        return Says(json.dumps({"file": "tests/test_small.py", "content": answers.pop(0)}))

    with FakeModel("openai-compatible", model) as server:
        roundel = deploy("dev", configuration={"models": {"default": server.config()}})
        before = snapshot(folder := write(roundel.project / "my-code", FAULTY))
        assert "could be imported" in roundel.run("raise_coverage").error.message and not server.requests
        for why in ("do not pass", "do not raise coverage"):
            assert why in roundel.run("raise_coverage", "my-code").error.message
        run = roundel.run("raise_coverage", "my-code")
        assert snapshot(folder) == before
        approved(roundel, run)
    assert snapshot(folder) == before | {folder / "tests/test_small.py": SMALL.encode()}
