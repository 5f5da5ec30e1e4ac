"""The pytest plugin as a user has it: the manual's example, in a project that `roundel init` made."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.deployment import ROUNDEL, clean_environment

PAGES = "".join((Path(__file__).parents[2] / f"docs/{page}.md").read_text() for page in ("testing", "clients"))
EXAMPLE, *OTHERS = re.findall(r'(?s)title="tests/\w+\.py"\n(.*?)```', PAGES)
TESTS = f"""
from pathlib import Path

{EXAMPLE}
    Path("tests/runs/refund.jsonl").write_bytes(run.export())


def test_a_reply_that_is_never_asked_for(roundel):
    roundel.model.says("Unused.")
"""


@pytest.mark.long
def test_the_fixture_runs_a_project_on_a_scripted_model_and_exported_runs_are_tests(tmp_path):
    project = tmp_path / "project"

    def pytest_says(folder=project, *arguments):
        command = [sys.executable, "-m", "pytest", "-q", *arguments]
        return subprocess.run(command, cwd=folder, env=clean_environment(), capture_output=True, text=True).stdout

    subprocess.run([*ROUNDEL, "init", project], check=True, capture_output=True)
    (project / "tests/runs").mkdir(parents=True)
    (project / "tests/test_support.py").write_text("\n".join([TESTS, *OTHERS]))
    said = pytest_says()
    assert "5 passed, 1 error" in said and "never asked for its reply" in said, said
    (project / "tests/test_support.py").unlink()
    assert "1 passed" in (said := pytest_says(project / "tests")), said
    (tmp_path / "pyproject.toml").write_text("[tool.pytest.ini_options]\ntestpaths = ['tests']\n")
    assert "1 passed" in (said := pytest_says()), said
    (tmp_path / "other").mkdir()
    (tmp_path / "other/roundel.yaml").touch()
    assert "1 passed" in (said := pytest_says(tmp_path / "other", "../project")), said
    agent = project / "agents/support.md"
    agent.write_text(agent.read_text().replace("never", "always"))
    assert "1 failed" in (said := pytest_says()) and "and always refund more" in said, said
    agent.unlink()
    assert "has no support" in pytest_says()
