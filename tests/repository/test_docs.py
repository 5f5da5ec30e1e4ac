"""The manual's examples run, and it leaves nothing out.

A block with a `title` is a file of one project, on top of what `roundel init` makes. Other `python` and `sh` blocks
are run in that project. The tutorial, the guides and the frameworks' pages have tests of their own.
"""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from roundel_contracts.events import PAYLOADS
from roundel_gateway.app import GatewayApp
from scripts.gather_pages import links_in
from tests.repository.manual import PROGRAMS, REPOSITORY, blocks, run_example, starter_files
from tests.support.deployment import agent, call, script, team
from tests.support.waiting import until

PAGES = {page: page.read_text() for page in (REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md")))}
ALL_BLOCKS = [
    (page.name, *block) for page, text in PAGES.items() if page.name != "tutorial.md" for block in blocks(text)
]
BLOCKS = [each for each in ALL_BLOCKS if each[0] not in ("pydantic-ai.md", "openai-agents.md", "langgraph.md")]
MANY_COMMANDS = ("clients.md", "timelines.md", "workspaces.md")
"""Each command of their examples is a process."""


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    return deploy_for_module("dev", files=starter_files() | {title: code for _, _, title, code in BLOCKS if title})


@pytest.mark.parametrize(
    ("language", "code"),
    [
        pytest.param(kind, code, id=page, marks=[pytest.mark.long] * (page in MANY_COMMANDS))
        for page, kind, title, code in BLOCKS
        if kind in PROGRAMS and not title
    ],
)
def test_an_example_runs(roundel, language, code):
    run_example(roundel, language, code)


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


def test_every_route_and_event_is_in_the_manual():
    manual = "\n".join(PAGES.values())
    assert [path for path in GatewayApp().openapi()["paths"] if f"{path}`" not in manual] == []
    rows = re.findall(r"^\| `(\w+)\.` \| (.*)", manual, re.MULTILINE)
    listed = {f"{family}.{word}" for family, row in rows for word in re.findall(r"\w+", row)}
    assert [type for type in PAYLOADS if type not in listed] == []


def anchors_of(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", prose)}


def test_every_link_leads_to_a_file_and_a_heading():
    pages = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md")]
    links = [(page.name, path, anchor) for page in pages for path, anchor in links_in(page)]
    assert [link for link in links if not link[1].exists() or (link[2] and link[2] not in anchors_of(link[1]))] == []


def test_the_readme_and_the_site_list_every_page():
    pages = set(REPOSITORY.glob("docs/**/*.md"))
    navigation = tomllib.loads((REPOSITORY / "zensical.toml").read_text())["project"]["nav"]
    assert {REPOSITORY / path for path in re.findall(r"docs/[\w/-]+\.md", str(navigation))} == pages
    assert pages - {path for path, _ in links_in(REPOSITORY / "README.md")} == set()
