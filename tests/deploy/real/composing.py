"""What `make up` writes, as compose itself reads it."""

import json
import os
import re
import shutil

from deploy.up import prepare
from tests.deploy.real import shop
from tests.deploy.real.image import Spec
from tests.deploy.real.programs import REPOSITORY, output, program

_CLOCK = """
from mcp.server import MCPServer

server = MCPServer("clock")
server.tool(name="today")(lambda: "Friday")
server.run()
"""


def checkout(folder):
    shutil.copytree(REPOSITORY / "deploy", folder / "deploy")
    shutil.copy(REPOSITORY / "docker-compose.yml", folder)
    return folder


def configured(root, *options):
    """Compose's own answer, with each `$` as a container gets it."""
    text = output(program("docker-compose"), *options, "config", "--format=json", cwd=root, env={"PATH": os.defpath})
    return json.loads(text.replace("$$", "$"))["services"]


def prepared(folder, embedder, **choices):
    project, root = shop.write(folder / "shop", embedder), checkout(folder / "checkout")
    (project / "clock.py").write_text(_CLOCK)
    (project / ".mcp.json").write_text(
        json.dumps({"mcpServers": {"clock": {"command": "python", "args": ["clock.py"]}}})
    )
    variables = shop.SECRETS | {"LEDGER": shop.LEDGER}
    (project / ".env").write_text("".join(f"{name}={json.dumps(value)}\n" for name, value in variables.items()))
    prepare(root, {"PROJECT": str(project), **choices})
    return root, project


def spec_of(name, service):
    mounts = [(None, each.partition(":")[0], False) for each in service.get("tmpfs", ())]
    for volume in service.get("volumes", ()):
        mounts += [(volume["source"] if volume["type"] == "bind" else None, volume["target"], volume.get("read_only"))]
    minutes, seconds = re.fullmatch(r"(?:(\d+)m)?(\d+)s", service.get("stop_grace_period", "10s")).groups(0)
    spec = Spec(name, service["command"], service["environment"], mounts, service.get("user"))
    spec.grace_seconds = int(minutes) * 60 + int(seconds)
    spec.sandbox = "seccomp=unconfined" in service.get("security_opt", ())
    if not service["image"].startswith("localhost/roundel"):
        spec.entrypoint, spec.args = spec.args, []
    return spec


def start_servers(site, services):
    site.start_postgres(spec_of("postgres", services["postgres"]), "postgres:5432")
    return site.start_nats(spec_of("nats", services["nats"]), "nats")


def start_services(site, services):
    site.run(spec_of("migrate", services["migrate"]))
    site.start(*(spec_of(name, each) for name, each in services.items() if each.get("command", [""])[0] == "serve"))
    site.addresses["gateway:7420"] = site.of("gateway")[0].url.removeprefix("http://")
    return site.client()
