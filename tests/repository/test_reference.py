"""The tables of commands and of the SDK's methods hold all that there is, and nothing else."""

import inspect
import re
from functools import reduce
from pathlib import Path

import pytest
from typer.main import get_command

from roundel import AsyncClient, AsyncRun, Client, Run
from roundel_cli.main import app

PAGE = (Path(__file__).parents[2] / "docs/clients.md").read_text()
ROWS = [line.split(" | ")[:2] for line in PAGE.splitlines() if line.startswith("| ")]
PLUMBING = {"send", "pages", "follow"}


def commands(group, above):
    for name, command in group.commands.items():
        yield from commands(command, f"{above} {name}") if hasattr(command, "commands") else [f"{above} {name}"]


def methods(cls):
    own = {name for name, each in vars(cls).items() if inspect.isfunction(each)}
    return {name for name in own if not name.startswith(("_", "model_"))}


def test_every_command_is_in_the_manual():
    nouns = PAGE.index("| Noun |")
    listed = set()
    for first, second in ROWS:
        names = re.findall(r"`(roundel(?: [a-z]+)+)", first)
        is_a_noun = PAGE.index(f"{first} | ") > nouns
        listed |= (
            {f"{it} {verb}" for it in names for verb in re.findall(r"`([a-z]+)", second)} if is_a_noun else {*names}
        )
    assert listed == set(commands(get_command(app), "roundel"))


def test_every_command_but_the_servers_takes_json():
    def takes_json(name):
        command = reduce(lambda group, word: group.commands[word], name.split()[1:], root)
        return any("--json" in option.opts for option in command.params)

    root = get_command(app)
    servers = ["roundel dev", "roundel serve", "roundel mcp"]
    assert [name for name in commands(root, "roundel") if not takes_json(name)] == servers


@pytest.mark.parametrize(("kind", "run"), [(Client, Run), (AsyncClient, AsyncRun)])
def test_every_method_of_the_sdk_is_in_the_manual(kind, run):
    client = kind("http://roundel.invalid", "key")
    parts = {
        f"`client.{name}`": methods(type(it)) for name, it in vars(client).items() if name[0] != "_" and name != "url"
    }
    listed = {first.removeprefix("| "): set(re.findall(r"`(\w+)\(", second)) for first, second in ROWS}
    assert {on: names for on, names in listed.items() if names} == {
        **parts,
        "a run": methods(run),
        "`client`": methods(kind) - PLUMBING,
    }
