"""What a new user does, with the embedded servers: from the checkout, and from a wheel."""

import json
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from roundel import Client
from roundel_stack.daemon import tag_of
from tests.support.deployment import ROUNDEL, clean_environment
from tests.support.fake_models import FakeModel, Says
from tests.support.terminal import Terminal
from tests.support.waiting import until

REPOSITORY = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


def run(*command, cwd, **variables):
    done = subprocess.run(
        command, cwd=cwd, env=clean_environment(**variables), stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def dev(roundel, project):
    options = {"cwd": project, "env": clean_environment(), "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*roundel, "dev", "--port", "0"], **options) as process:
        try:
            assert "Roundel is ready" in process.stdout.readline()
            yield process
        finally:
            process.terminate()


def servers_of(project):
    """The running Postgres and NATS of a project."""
    listing = subprocess.check_output(["ps", "-eww", "-o", "stat=,args="], text=True).splitlines()
    tags = [tag_of(project / ".roundel" / server) for server in ("postgres", "nats")]
    return [tag for tag in tags if any(tag in line and not line.startswith("Z") for line in listing)]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The `roundel` of a wheel, in an environment of its own."""
    folder = tmp_path_factory.mktemp("installed")
    run(UV, "build", "--quiet", "--wheel", "--out-dir", folder, cwd=REPOSITORY)
    run(UV, "venv", "--quiet", "--python", sys.executable, cwd=folder)
    pins = REPOSITORY / "requirements.txt"
    run(UV, "pip", "install", "--quiet", "--python", ".venv/bin/python", "-c", pins, *folder.glob("*.whl"), cwd=folder)
    return [folder / ".venv/bin/roundel"]


@pytest.mark.long
def test_from_a_wheel_an_agent_uses_the_users_tool_and_outlives_kill_9_while_its_approval_waits(installed, tmp_path):
    def model(request):
        replies = [message.text for message in request.messages if message.role == "tool"]
        return Says(f"It said: {replies[0]}") if replies else Says(calls=[("refund", {"order": "1042", "cents": 4999})])

    run(*installed, "init", "shop", cwd=tmp_path)
    project = tmp_path / "shop"
    with FakeModel("openai-compatible", model, key="key-from-dotenv") as server:
        default = server.config(api_key_env="MY_KEY")
        (project / "roundel.yaml").write_text(json.dumps({"models": {"default": default}}))
        (project / ".env").write_bytes("MY_KEY=key-from-dotenv\r\n".encode("utf-16"))
        with dev(installed, project) as process:
            id = run(*installed, "run", "support", "Refund 1042", "--detach", cwd=project).strip()
            (review,) = Client(near=project).runs.get(id).wait(60).reviews
            process.kill()
        assert len(servers_of(project)) == 2
        with dev(installed, project) as process:
            run(*installed, "reviews", "decide", review.id, "approve", cwd=project / "tools")
            assert Client(near=project).runs.get(id).result(60) == "It said: Refunded 4999 cents of order 1042."
            heard = run(sys.executable, REPOSITORY / "examples/subscribe.py", id, cwd=project)
            assert [line.split()[2] for line in heard.splitlines()] == [
                e.type for e in Client(near=project).runs.get(id).events()
            ]
    assert (len((project / "refunds.log").read_text().splitlines()), len(server.requests)) == (1, 2)
    assert server.requests[0].tools == ["lookup_order", "refund"]
    assert (process.returncode, servers_of(project)) == (0, [])


@pytest.mark.long
def test_dev_starts_its_servers_again_if_they_die(tmp_path):
    run(*ROUNDEL, "init", cwd=tmp_path)
    with dev(ROUNDEL, tmp_path) as process:
        for pid in subprocess.check_output(["ps", "-o", "pid=", "--ppid", str(process.pid)]).split():
            os.kill(int(pid), signal.SIGKILL)
        assert Client(near=tmp_path).runs.start("support").wait(60).status == "waiting"
    assert servers_of(tmp_path) == []


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "roundel.yaml").write_text("# mine")
    assert subprocess.run([*ROUNDEL, "init"], cwd=tmp_path, capture_output=True).returncode == 1
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("roundel.yaml", "# mine")]


@pytest.mark.long
def test_init_says_what_to_do_where_it_cannot_write(tmp_path):
    (tmp_path / "file").touch()
    done = subprocess.run([*ROUNDEL, "init", "file/shop"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr.endswith("Name a folder that you can write to.\n")) == (1, True)


def test_init_lists_what_it_made_as_json(tmp_path):
    made = json.loads(run(*ROUNDEL, "init", "shop", "--json", cwd=tmp_path))
    folder = tmp_path / "shop"
    there = sorted(str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file())
    assert made == {"folder": str(folder), "files": there} and "roundel.yaml" in there
    assert ".env" in (folder / ".gitignore").read_text().splitlines()


DEMO = [sys.executable, REPOSITORY / "examples/demo/demo.py"]


def test_with_no_terminal_the_demo_reviews_its_sample_approves_as_its_reviewer_and_says_so(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as provider:
        address = f"http://127.0.0.1:{provider.getsockname()[1]}"
        printed = run(*DEMO, "", cwd=tmp_path, ANTHROPIC_API_KEY="a-key-for-other-work", ANTHROPIC_BASE_URL=address)
        assert not select.select([provider], [], [], 0)[0], "It called the model's provider unasked."
    assert re.search("approving as the demo's reviewer.*Verdict: fail.*── Next.*make demo REPO", printed, re.DOTALL)
    report = (tmp_path / "roundel-report.md").read_text()
    assert "6 of 7 gates passed" in report
    assert "- `src/parcels/labels.py:15` subprocess call with shell=True" in report


@pytest.mark.long
def test_on_a_terminal_the_demo_writes_nothing_until_it_is_approved_and_nothing_in_the_repository(tmp_path):
    (folder := tmp_path / "my code").mkdir()
    (folder / "main.c").write_text("int x;\n")
    with Terminal([*DEMO, "."], cwd=folder, env=clean_environment(TMPDIR=str(tmp_path))) as terminal:
        terminal.expect("has no Python files").expect("or later? ")
        assert not list(tmp_path.rglob("roundel-report.md"))
        terminal.type("a").expect("── Next")
        assert "Ctrl-C" not in terminal.screen
        assert until(lambda: terminal.process.poll() is not None) and terminal.process.returncode == 1
    (report,) = tmp_path.rglob("roundel-report.md")
    assert "**Verdict: fail.** 0 of 7 gates passed" in report.read_text()
    assert [file.name for file in folder.iterdir()] == ["main.c"]


@pytest.mark.long
def test_from_a_wheel_the_release_review_names_its_missing_extra_and_then_works_with_it(installed, tmp_path):
    def review():
        started = Client(near=tmp_path).runs.start("release_review", "parcels").wait(120)
        run(*installed, "reviews", "decide", started.reviews[0].id, "approve", cwd=tmp_path)
        return started.wait(60).output

    shutil.copytree(REPOSITORY / "examples/demo/parcels", tmp_path / "parcels")
    environment, pins = installed[0].parents[2], REPOSITORY / "requirements.txt"
    with dev(installed, tmp_path):
        assert re.search("Verdict: fail.*needs bandit, which the tools service lacks", review(), re.DOTALL)
    extra = f"{next(environment.glob('*.whl'))}[analyzers]"
    run(UV, "pip", "install", "--quiet", "--python", ".venv/bin/python", "-c", pins, extra, cwd=environment)
    with dev(installed, tmp_path):
        assert "6 of 7 gates passed" in review()
