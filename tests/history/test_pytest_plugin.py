"""As a user has it: pytest in a project that `roundel init` made."""

import subprocess
import sys

import pytest

from tests.support.deployment import ROUNDEL, clean_environment

TESTS = """
from pathlib import Path


def test_a_refund_waits_for_a_person(roundel):
    roundel.model.calls("refund", {"order": "1042", "cents": 100}).says("Refunded.")
    run = roundel.client.runs.start("support", "Refund order 1042").wait()
    roundel.client.reviews.decide(run.reviews[0].id, "approve")
    assert run.result() == "Refunded."
    assert "support agent" in roundel.model.requests[0]["messages"][0]["content"]
    Path("tests/runs/refund.jsonl").write_bytes(run.export())


def test_a_reply_that_is_never_asked_for(roundel):
    roundel.model.says("Unused.")
"""


@pytest.mark.long
def test_the_fixture_runs_a_project_on_a_scripted_model_and_exported_runs_are_tests(tmp_path):
    def pytest_says(*arguments):
        command = [sys.executable, "-m", "pytest", "-q", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=clean_environment(), capture_output=True, text=True).stdout

    subprocess.run([*ROUNDEL, "init", tmp_path], check=True, capture_output=True)
    (tmp_path / "tests/runs").mkdir(parents=True)
    (tmp_path / "tests/test_support.py").write_text(TESTS)
    said = pytest_says()
    assert "2 passed, 1 error" in said and "never asked for its reply" in said, said
    (tmp_path / "tests/test_support.py").unlink()
    assert "1 passed" in (said := pytest_says()), said
    agent = tmp_path / "agents/support.md"
    agent.write_text(agent.read_text().replace("never", "always"))
    assert "1 failed" in (said := pytest_says()) and "and always refund more" in said, said
    agent.unlink()
    assert "has no support" in pytest_says()
