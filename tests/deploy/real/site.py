"""Runs the containers that a compose file or a chart describes. Only their addresses change, to ports on loopback."""

import itertools
import json
import re
import shutil
from contextlib import ExitStack
from dataclasses import replace

from roundel import Client
from roundel_stack.ports import HOST, free_port
from tests.deploy.real import servers
from tests.deploy.real.image import Container
from tests.support.waiting import until


class Site(ExitStack):
    def __init__(self, image, folder):
        super().__init__()
        self.image, self.folder = image, folder
        self.containers = []
        self.addresses = {}
        """What each `name:port` of the deployment's own network is here."""
        self._count = itertools.count()

    def new_folder(self, name):
        (folder := self.folder / f"{name}-{next(self._count)}").mkdir()
        return folder

    def start_postgres(self, spec, address):
        """The image's own program is not here, so ours takes its user and password."""
        assert spec.environment["POSTGRES_USER"] == "roundel"
        self.postgres = self.enter_context(
            servers.postgres(self.new_folder("postgres"), spec.environment["POSTGRES_PASSWORD"])
        )
        self.addresses[address] = self.postgres.address

    def start_nats(self, spec, host):
        """With its own command and configuration, and an empty volume."""
        (source,) = (source for source, target, _ in spec.mounts if target == "/config")
        config = shutil.copytree(source, self.new_folder("nats") / "config") / "nats.conf"
        ports = {port: free_port() for port in re.findall(r"0\.0\.0\.0:(\d+)", config.read_text())}
        config.write_text(re.sub(r"0\.0\.0\.0:(\d+)", lambda found: f"{HOST}:{ports[found[1]]}", config.read_text()))
        self.addresses |= {f"{host}:{port}": f"{HOST}:{ours}" for port, ours in ports.items()}
        places = {"/config": config.parent, "/data": self.new_folder("data")}
        nats = self._launch(replace(spec, mounts=[(places[path], path, only) for _, path, only in spec.mounts]))
        nats.url = f"http://{self.addresses[f'{host}:8222']}"
        return nats.ready("/healthz")

    def start(self, *specs):
        started = [self._launch(self.placed(spec)) for spec in specs]
        self.containers += started
        return [container.ready() for container in started]

    def run(self, spec):
        return self.image.run(self.placed(spec))

    def placed(self, spec):
        def here(value):
            if value.startswith("0.0.0.0:"):
                return f"{HOST}:{free_port()}"
            if found := re.match(r"\w+://(?:[^@/]*@)?+([a-z][\w-]*:\d+)", value):
                return value.replace(found[1], self.addresses[found[1]])
            return value

        return replace(spec, environment={name: here(value) for name, value in spec.environment.items()})

    def of(self, name):
        return [each for each in self.containers if each.spec.name == name and each.popen.poll() is None]

    def client(self, url=None, **options):
        gateway = self.of("gateway")[0]
        client = Client(url or gateway.url, gateway.spec.environment["ROUNDEL_ADMIN_KEY"], **options)
        until(lambda: sum(tool.name in ("refund", "charge") for tool in client.tools()) == 2)
        return client

    def errors(self):
        lines = [line for container in self.containers for line in container.log.read_text().splitlines()]
        return [line for line in lines if not line.startswith("{") or json.loads(line)["level"] == "error"]

    def _launch(self, spec):
        container = Container(self.image, spec, self.folder / f"{spec.name}-{next(self._count)}.log")
        self.callback(container.kill)
        return container
