"""Plugins to test with."""

import json
from pathlib import Path

import pytest

from roundel import ApiError, Client
from roundel_formats.archives import packed
from tests.support.deployment import KEY

OWN = {"skills/tidy.md": "Tidy.", "workflows/own.yaml": "steps: [{plugin: probe, action: count}]"}

_CODE = Path(__file__).with_name("probe_plugin.py").read_bytes()
_WRITES = ("do", "asked", "chain", "twice", "send_then_crash", "until_refused", "misbehave")
_ACTIONS = [
    *_WRITES,
    *({"name": name, "effect": "read"} for name in ("read", "count", "connect", "fetch", "sees", "misread")),
    {"name": "hang", "timeout_seconds": 0.5},
]
_ECHO = {"name": "echo", "effect": "read", "parameters": {"properties": {"value": {"type": "string"}}}}


def probe_files(*permissions, id="probe", version="1.0.0", files=None, **provides):
    provides = {"tools": [_ECHO, "asked"], "actions": _ACTIONS, **provides}
    manifest = {"id": id, "version": version, "permissions": permissions, "provides": provides}
    more = {name: text.encode() for name, text in (files or {}).items()}
    return {"plugin.json": json.dumps(manifest).encode(), "main.py": _CODE, **more}


def probe(*permissions, **options):
    return packed(probe_files(*permissions, **options))


def enabled(client, *permissions, **options):
    plugin = client.plugins.install(probe(*permissions, **options), permissions)
    return client.plugins.enable(plugin.id)


def new_workspace(deployment, id):
    assert deployment.http.post("/v1/workspaces", json={"id": id}).status_code == 201
    return Client(deployment.url, KEY, id)


def do(client, verb, *args, action="do"):
    return client.plugins.run("probe", action, {"verb": verb, "args": args})


def refusal(action, *arguments, **options):
    with pytest.raises(ApiError) as raised:
        action(*arguments, **options)
    return raised.value.code


def names(things):
    return [each.name for each in things]
