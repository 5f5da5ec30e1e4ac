"""Each test has a workspace of its own, in its module's `roundel dev`."""

import json
from itertools import count

import pytest

from tests.support.deployment import call, script
from tests.support.plugins import new_workspace, probe_files
from tests.support.web import Site, page

NUMBERS = count()


@pytest.fixture(scope="module")
def site():
    with Site({"/": page(b"Hello.")}) as site:
        yield site


@pytest.fixture(scope="module")
def roundel(deploy_for_module, site):
    allowed = {"probe.*": "allow", "probe.asked": "ask", "send_email": "allow", "uptime.watch": "allow"}
    rules = [{"tool": "probe__echo", "when": {"arguments.value": "forbidden"}, "action": "deny"}]
    configuration = {
        "models": {"default": script("Said."), "echoer": script([call("probe__echo", value="hi")], "Done.")},
        "permissions": {"tools": allowed, "rules": rules},
        "http": {"allow": [site.place]},
    }
    files = {f"plugins/probe/{name}": content.decode() for name, content in probe_files().items()}
    files["plugins/broken/plugin.json"] = json.dumps({"id": "broken", "version": "one", "permissions": ["root"]})
    deployment = deploy_for_module("dev", configuration=configuration, files=files)
    yield deployment
    assert deployment.logged("error") == []


@pytest.fixture
def workspace():
    return f"w{next(NUMBERS)}"


@pytest.fixture
def client(roundel, workspace):
    return new_workspace(roundel, workspace)
