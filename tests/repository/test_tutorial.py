"""The tutorial, typed into a shell in its order: each file is saved, and each line that it shows must appear."""

import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from roundel import Client, RoundelError
from roundel_stack.ports import free_port
from tests.support.deployment import clean_environment
from tests.support.terminal import Terminal
from tests.support.waiting import until

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)
ANSWERED = re.compile(r"(.*(?:or later\?|as JSON:) )(.+)")
VARYING = re.compile(r"r(?:un|ev)_\w{22,}|(?<=127.0.0.1:)\d+|\d{4}-\d\d-\d\d [\d:]{8}|\d+\.\d\ds|[\d.]+ (?:ms|s|min)\b")
PROMPT = "<prompt>"


def pattern_of(line):
    """Ids, ports, times and the width of columns may differ."""
    return ".+?".join(" +".join(map(re.escape, re.split(" +", part))) for part in VARYING.split(line.strip()))


def all_is_still(project):
    """A person types more slowly than these runs move."""
    with suppress(RoundelError), Client(near=project, retry_seconds=0) as client:
        asking = {review.run for review in client.reviews.list(status="pending")}
        return all(run.ended_at or run.id in asking for run in client.runs.list())
    return True


def follow(terminal, project):
    for language, title, text in BLOCK.findall(TUTORIAL.read_text()):
        if title:
            (project / title).write_text(text)
            is_a_definition = title.startswith(("agents/", "teams/"))
            terminal.expect(f"Stored {Path(title).stem}" if is_a_definition else "Read roundel.yaml and the tools")
            continue
        assert language == "console"
        for command, *shown in (each.splitlines() for each in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]):
            until(lambda: all_is_still(project))
            terminal.type(command)
            if command.endswith("&"):
                terminal.expect(PROMPT)
            for line in shown:
                asked = ANSWERED.fullmatch(line)
                terminal.expect(re.compile(pattern_of(asked[1] if asked else line)))
                if asked:
                    terminal.type(asked[2])
            if not command.endswith("&"):
                terminal.expect(PROMPT)
    assert "error:" not in terminal.screen


@pytest.mark.long
def test_the_tutorial_does_what_it_says(tmp_path):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = clean_environment(PATH=path, PS1=PROMPT, TERM="dumb", ROUNDEL_LISTEN=f"127.0.0.1:{free_port()}")
    shell = ["bash", "--norc", "--noediting", "+m", "+o", "history", "-i"]
    with Terminal(shell, cwd=tmp_path, env=environment, start_new_session=True) as terminal:
        try:
            follow(terminal.expect(PROMPT), tmp_path / "tutorial")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(terminal.process.pid, signal.SIGTERM)
