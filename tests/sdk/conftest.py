"""One project, on the same running Roundel as the pytest plugin gives its users."""

import json

import pytest

from roundel_testing.dev_server import run_project

TOOLS = '''
import time
from pathlib import Path

from roundel import tool


@tool(effect="read")
def echo(value: object = None) -> object:
    return value


@tool(effect="read")
def look(gate: str) -> str:
    """Is under way until the file exists."""
    while not Path(gate).exists():
        time.sleep(0.01)
    return "seen"


@tool(effect="read")
def broken() -> None:
    raise ConnectionError("The bank is away.")
'''
HOOKS = {"bank": {"verify": "stripe", "secret": "BANK_SECRET", "signal": "paid", "key": "k"}}


@pytest.fixture(scope="module")
def _roundel_for_all(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    (project / "tools").mkdir()
    (project / "tools/tools.py").write_text(TOOLS)
    (project / "roundel.yaml").write_text(json.dumps({"hooks": HOOKS}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BANK_SECRET", "whsec_for_the_tests")
        with run_project(project, tmp_path_factory.mktemp("roundel")) as roundel:
            patch.undo()
            yield roundel
