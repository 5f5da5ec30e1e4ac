"""A copy of this checkout in which `make up` is run, and the containers that it starts."""

import json
import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from functools import cached_property

from dotenv import dotenv_values

from deploy.engine import open_engine
from roundel import Client
from roundel_stack.ports import free_port
from tests.deploy.programs import REPOSITORY, output
from tests.support.deployment import clean_environment
from tests.support.waiting import until

ENGINE = os.environ["TEST_ENGINE"]
HOST = os.environ["TEST_HOST"]
"""An address of this machine that containers can reach."""
SERVICES = ("gateway", "orchestrator", "tools", "review", "memory", "plugins")

_FILES = (".dockerignore", "Makefile", "README.md", "docker-compose.yml", "pyproject.toml", "requirements.txt")
_NO_WAY_OUT = {"networks": {"default": {"driver_opts": {"com.docker.network.bridge.enable_ip_masquerade": "false"}}}}


def engine(*arguments, **options):
    return output(ENGINE, *arguments, **options)


def inspect(name):
    return json.loads(engine("inspect", name))[0]


def address_of(container):
    (network,) = inspect(container)["NetworkSettings"]["Networks"].values()
    return network["IPAddress"]


def faults_in(log):
    """The lines of a service's log that are errors, or are no JSON."""
    return [line for line in log.splitlines() if not line.startswith("{") or json.loads(line)["level"] == "error"]


def log_of(container):
    return subprocess.run(
        [ENGINE, "logs", container], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout


class Stack(ExitStack):
    """A deployment with a name and a port of its own, so that it touches none of the user's."""

    def __init__(self, folder):
        super().__init__()
        self.root, self.name, port = folder / "checkout", f"roundel-test-{secrets.token_hex(3)}", free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.root.mkdir()
        self.check_out()
        (self.root / ".venv").symlink_to(REPOSITORY / ".venv")
        (self.root / ".env").write_text(f"COMPOSE_PROJECT_NAME={self.name}\nGATEWAY_ADDRESS=127.0.0.1:{port}\n")
        if ENGINE == "docker":
            (self.root / "docker-compose.override.yml").write_text(json.dumps(_NO_WAY_OUT))

    def __exit__(self, *exception):
        try:
            if "ADMIN_KEY" in self.kept:
                (self.root.parent / "containers.log").write_text(self.compose("logs", "--timestamps"))
                self.compose("--profile=*", "down", "--volumes", "--remove-orphans", "--timeout=0")
        finally:
            super().__exit__(*exception)

    def check_out(self):
        for name in _FILES:
            shutil.copy2(REPOSITORY / name, self.root)
        for name in ("libs", "services"):  # In an upgrade, these hold modules of the release that are gone.
            shutil.rmtree(self.root / name, ignore_errors=True)
        for name in ("apps", "deploy", "libs", "services"):
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(REPOSITORY / name, self.root / name, ignore=ignore, dirs_exist_ok=True)

    @property
    def kept(self):
        return dotenv_values(self.root / ".env")

    @cached_property
    def engine(self):
        return self.enter_context(open_engine(self.root))

    @cached_property
    def client(self):
        return Client(self.url, self.kept["ADMIN_KEY"])

    def make(self, *arguments, **options):
        inherited = {
            name: value for name, value in clean_environment().items() if not name.startswith(("MAKE", "ONLY"))
        }
        return output(
            "make",
            "--assume-old=.venv/.ready",
            *arguments,
            cwd=self.root,
            env=inherited,
            **{"stdin": subprocess.DEVNULL} | options,
        )

    def compose(self, *arguments, stdin=subprocess.DEVNULL):
        return output(*self.engine.compose_command, *arguments, cwd=self.root, env=self.engine.environment, stdin=stdin)

    def cli(self, *arguments):
        return self.compose("run", "--rm", "cli", *arguments)

    def sql(self, statement):
        psql = ("psql", "--username=roundel", "--no-align", "--tuples-only", "--command", statement)
        return engine("exec", self.container("postgres"), *psql).strip()

    def container(self, service):
        return f"{self.name}-{service}-1"

    def kill(self, service):
        """Kill a service. On a busy machine, Podman stops waiting for the exit, and reports a failure."""
        subprocess.run([ENGINE, "kill", self.container(service)], capture_output=True)
        until(lambda: inspect(self.container(service))["State"]["Status"] == "exited", 90)

    def healthy(self, *services):
        self.compose("up", "--detach", "--wait", "--no-deps", "--no-recreate", *services)

    @contextmanager
    def stopped(self, *services):
        self.compose("stop", *services)
        try:
            yield
        finally:
            self.healthy(*services)
