"""The bare names that programs, packages and operators rely on, each taken from the code that uses it."""

import json
import os
import tomllib
from pathlib import Path
from unittest import mock

import roundel
from roundel_bus import streams
from roundel_contracts.entry_points import EntryPointGroup
from roundel_service.settings import Settings
from roundel_testing import plugin

ROOT = Path(__file__).parents[2]


def names():
    found = {
        "setting": [Settings.model_config["env_prefix"] + name.upper() for name in Settings.model_fields],
        "client's variable": _client_variables(),
        "NATS stream": [streams.EVENTS],
        "NATS subject": _subjects(),
        "entry point group": map(str, EntryPointGroup),
        "entry point": _entry_points(),
        "pytest name": _pytest_names(),
    }
    return {kind: sorted(set(each)) for kind, each in found.items()}


def _client_variables():
    """The variables that making a client looks up. The client sends nothing."""
    asked = []

    class Environment(dict):
        def __missing__(self, name):
            if not name.startswith("ROUNDEL"):
                raise KeyError(name)
            asked.append(name)
            return "http://127.0.0.1:9"

        def get(self, name, default=None):
            return self[name] if name.startswith("ROUNDEL") else default

    with mock.patch.object(os, "environ", Environment()):
        roundel.Client()
    return asked


def _subjects():
    channels = json.loads((ROOT / "proto/asyncapi.json").read_text())["channels"].values()
    return [each["address"] for each in channels if each["address"] and not each["description"].startswith("Internal.")]


def _entry_points():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = project["entry-points"] | {"console_scripts": project["scripts"]}
    return [f"{name} of {group}" for group, entries in groups.items() for name in entries]


def _pytest_names():
    plugin.pytest_addoption(parser := mock.Mock())
    yield from (call.args[0] for call in parser.addini.call_args_list)
    yield from (flag for call in parser.addoption.call_args_list for flag in call.args)
    fixture = type(plugin.roundel)
    yield from (it.name for it in vars(plugin).values() if isinstance(it, fixture) and not it.name.startswith("_"))
