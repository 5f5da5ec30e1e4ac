"""The manual's examples run, and it leaves nothing out.

A block with a `title` is a file of one project, on top of what `roundel init` makes. Other `python` and `sh` blocks
are run in that project. The tutorial and the frameworks' pages have tests of their own.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from roundel_contracts.events import PAYLOADS
from roundel_gateway.api import Api
from roundel_service.settings import Settings
from tests.support.deployment import KEY, agent, call, clean_environment, script, team
from tests.support.waiting import until

REPOSITORY = Path(__file__).parents[2]
STARTER = REPOSITORY / "libs/roundel_cli/starter"
PAGES = {page: page.read_text() for page in (REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md")))}
ALL_BLOCKS = [
    (page.name, *found.groups())
    for page, text in PAGES.items()
    if page.name != "tutorial.md"
    for found in re.finditer(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', text, re.DOTALL | re.MULTILINE)
]
BLOCKS = [each for each in ALL_BLOCKS if each[0] not in ("pydantic-ai.md", "openai-agents.md", "langgraph.md")]
MANY_COMMANDS = ("clients.md", "timelines.md", "workspaces.md")
"""Each command of their examples is a process."""
PROGRAMS = {"python": [sys.executable, "-c"], "sh": ["bash", "-euo", "pipefail", "-c"]}


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    starter = [file for file in STARTER.rglob("*.*") if file.suffix != ".pyc"]
    files = {str(file.relative_to(STARTER)): file.read_text() for file in starter}
    files["tools/ledger_tools.py"] = ""
    return deploy_for_module("dev", files=files | {title: code for _, _, title, code in BLOCKS if title})


@pytest.mark.parametrize(
    ("language", "code"),
    [
        pytest.param(kind, code, id=page, marks=[pytest.mark.long] * (page in MANY_COMMANDS))
        for page, kind, title, code in BLOCKS
        if kind in PROGRAMS and not title
    ],
)
def test_an_example_runs(roundel, language, code):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = clean_environment(ROUNDEL_URL=roundel.url, ROUNDEL_API_KEY=KEY, PATH=path)
    subprocess.run([*PROGRAMS[language], code], cwd=roundel.project, env=environment, check=True, timeout=90)


@pytest.mark.long
def test_the_package_that_extends_roundel_works(deploy, tmp_path):
    files = {title: code for page, _, title, code in BLOCKS if page == "extending.md"}
    models = {"default": {"provider": "shouting"}, "empty": script([call("nothing")])}
    roundel = deploy(configuration={"models": models}, files=files)
    install = [Path(sys.executable).with_name("uv"), "pip", "install", "--quiet", "--python", sys.executable]
    subprocess.run([*install, "--target", tmp_path, roundel.project / "acme"], check=True)
    roundel.start("dev", PYTHONPATH=str(tmp_path))
    mute = agent("empty", name="mute", reminders={"hurry": {"calls": 1}})
    roundel.client.definitions.apply([mute, agent("default", name="loud")])
    run = roundel.run(team({"agent": "mute"}, {"agent": "loud"}, strategy="first_good"), "hello")
    assert (run.output, roundel.events(run, "reminder.issued")[0]["data"]["rule"]) == ("HELLO", "hurry")
    assert roundel.run("loud", "a secret").error.code == "model_refusal"
    until(lambda: roundel.sql("SELECT FROM roundel.tally WHERE type = 'run.started' AND events = 2"))
    run.erase()
    until(lambda: roundel.http.get(f"/v1/runs/{run.id}/erasure").json()["status"] == "done")


def test_every_setting_route_and_event_is_in_the_manual():
    manual = "\n".join(PAGES.values())
    assert set(re.findall(r"^\| `ROUNDEL_(\w+)`", manual, re.MULTILINE)) == set(map(str.upper, Settings.model_fields))
    assert [path for path in Api().openapi()["paths"] if f"{path}`" not in manual] == []
    rows = re.findall(r"^\| `(\w+)\.` \| (.*)", manual, re.MULTILINE)
    listed = {f"{family}.{word}" for family, row in rows for word in re.findall(r"\w+", row)}
    assert [type for type in PAYLOADS if type not in listed] == []


def test_every_link_leads_somewhere():
    links = [page.parent / link for page, text in PAGES.items() for link in re.findall(r"\]\(([^)#]+)", text)]
    assert [link for link in links if not link.exists()] == []
