"""Roundel as real processes on real servers, with the means to hurt them."""

import asyncio
import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import asyncpg
import httpx2

from roundel import Client
from roundel_stack import Nats
from roundel_stack.ports import free_port
from tests.support.waiting import until

ROUNDEL = [sys.executable, "-m", "roundel_cli"]
SERVICES = ("orchestrator", "tools", "review", "gateway")
KEY = "the-admin-key-of-the-tests"
ENDED = ("succeeded", "failed", "cancelled")
QUICK = {"ROUNDEL_LEASE_SECONDS": "2", "ROUNDEL_REDELIVERY_SECONDS": "1"}
"""Settings for tests that wait for a takeover or a redelivery."""


def clean_environment(**more):
    """An environment without Roundel's settings. It allows bytecode, which halves a process's time to start."""
    unwanted = ("ROUNDEL_", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in os.environ.items() if not name.startswith(unwanted)} | more


def sql(url, statement, *arguments):
    async def run():
        connection = await asyncpg.connect(url)
        try:
            return await connection.fetch(statement, *arguments)
        finally:
            await connection.close()

    return asyncio.run(run())


_HOLD = """
    CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(4242); RETURN NEW; END';
    CREATE TRIGGER hold BEFORE INSERT ON {table} FOR EACH ROW EXECUTE FUNCTION hold();
    SELECT pg_advisory_lock(4242);
"""


@contextmanager
def inserts_held(url, table):
    """Holds up each insert into a table in the middle of its statement. Gives a function that says if one waits."""
    with asyncio.Runner() as runner:
        connection = runner.run(asyncpg.connect(url))
        try:
            runner.run(connection.execute(_HOLD.format(table=table)))
            waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND locktype = 'advisory' AND objid = 4242"
            yield lambda: runner.run(connection.fetchval(waiting))
        finally:
            runner.run(connection.close())


def new_database(postgres):
    name = f"test_{secrets.token_hex(4)}"
    sql(postgres.url, f"CREATE DATABASE {name}")
    return postgres.url.replace("/roundel?", f"/{name}?")


class Process:
    """One `roundel dev` or `roundel serve`, which keeps its port across restarts."""

    def __init__(self, service, folder, environment, port=None):
        self.service, self.port, self.folder = service, port or free_port(), folder
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = folder / f"{service}-{self.port}.log"
        self.environment = environment | {"ROUNDEL_LISTEN": f"127.0.0.1:{self.port}"}
        self.popen = None

    def start(self):
        command = ["dev"] if self.service == "dev" else ["serve", self.service]
        with self.log.open("ab") as log:
            self.popen = subprocess.Popen(
                [*ROUNDEL, *command], env=self.environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        return self

    def is_ready(self):
        assert self.popen.poll() is None, self.log.read_text()
        with suppress(httpx2.TransportError):
            return _PROBE.get(f"{self.url}/readyz").status_code == 200

    def ready(self):
        until(self.is_ready, 90, f"{self.service} is ready")
        return self

    def metric(self, name):
        lines = _PROBE.get(f"{self.url}/metrics").text.splitlines()
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith((f"{name} ", f"{name}{{")))

    def descendants(self):
        """The ids of its children, and of theirs."""
        listing = subprocess.check_output(["ps", "-e", "-o", "pid=,ppid="], text=True)
        found, pairs = [self.popen.pid], [tuple(map(int, line.split())) for line in listing.splitlines()]
        for parent in found:
            found += [pid for pid, its in pairs if its == parent]
        return found[1:]

    def resident_mb(self):
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.popen.pid)])) / 1024

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def freeze(self):
        self.popen.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.popen.send_signal(signal.SIGCONT)

    def stop(self):
        self.popen.terminate()
        return self.popen.wait(60)


_PROBE = httpx2.Client(timeout=10, limits=httpx2.Limits(max_keepalive_connections=0))


class Deployment:
    """A project with the tools of `ledger_tools.py`, a database and a NATS of its own, and any processes on them."""

    def __init__(self, folder, database_url, configuration=None, files=None, environment=None, nats_url=None):
        self.folder, self.project, self.database_url = folder, folder / "project", database_url
        (self.project / "tools").mkdir(parents=True)
        shutil.copy(Path(__file__).with_name("ledger_tools.py"), self.project / "tools")
        self.write({"roundel.yaml": json.dumps(configuration or {}), **(files or {})})
        self.nats = None if nats_url else Nats(folder / "nats")
        if self.nats:
            self.nats.start()
        self.environment = clean_environment(
            ROUNDEL_DATABASE_URL=database_url,
            ROUNDEL_NATS_URL=nats_url or self.nats.url,
            ROUNDEL_PROJECT=str(self.project),
            ROUNDEL_ADMIN_KEY=KEY,
            ROUNDEL_LOG_LEVEL="info",
            LEDGER=str(folder),
        ) | (environment or {})
        self.processes = []
        self.http = None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self.processes:
            process.kill()
        if self.nats:
            self.nats.kill()

    def write(self, files):
        for name, text in files.items():
            (self.project / name).parent.mkdir(parents=True, exist_ok=True)
            (self.project / name).write_text(text)

    def start(self, *services, **environment):
        """The first gateway, or `dev`, is the one that `http` and `client` talk to."""
        started = [Process(service, self.folder, self.environment | environment).start() for service in services]
        self.processes += started
        for process in started:
            process.ready()
            if process.service in ("dev", "gateway") and not self.http:
                self.url = process.url
                self.http = self.http_as(KEY)
                self.client = Client(self.url, KEY)
        return started

    def restart(self):
        """`kill -9` of everything."""
        for process in self.processes:
            process.kill()
        for process in [process.start() for process in self.processes]:
            process.ready()

    def of(self, service):
        return [process for process in self.processes if process.service == service]

    def http_as(self, key, url=None):
        return httpx2.Client(base_url=url or self.url, headers={"Authorization": f"Bearer {key}"}, timeout=90)

    def key(self, role, principal="someone", **more):
        response = self.http.post("/v1/keys", json={"principal": principal, "role": role, **more})
        assert response.status_code == 201, response.text
        return response.json()

    def cli(self, *arguments, input=None, workspace="default"):
        environment = clean_environment(ROUNDEL_URL=self.url, ROUNDEL_API_KEY=KEY, ROUNDEL_WORKSPACE=workspace)
        options = {"input": input} if input else {"stdin": subprocess.DEVNULL}
        return subprocess.run(
            [*ROUNDEL, *arguments], cwd=self.project, env=environment, capture_output=True, text=True, **options
        )

    def sql(self, statement, *arguments):
        return sql(self.database_url, statement, *arguments)

    def run(self, target, input=None):
        """Start a run, and give it once it has ended or waits for a person."""
        return self.client.runs.start(target, input).wait(90)

    def ended(self, run):
        return until(lambda: (now := self.client.runs.get(run.id)).status in ENDED and now, 90, f"{run.id} ends")

    def pending(self, run, count=1):
        def reviews():
            found = list(self.client.reviews.list(run=run.id, status="pending"))
            return len(found) >= count and found

        return until(reviews, what=f"{count} reviews are pending")

    def events(self, run, type=None):
        """Fetch a run's events over HTTP, as they are stored."""
        events, after = [], "0"
        while after:
            page = self.http.get(f"/v1/runs/{run.id}/events", params={"after": after}).json()
            events, after = events + page["items"], page["next"]
        return [event for event in events if type in (None, event["type"])]

    def ledger(self, run=None, tool=None):
        """What the tools say that they did, in a file that Roundel knows nothing of."""
        file = self.folder / "ledger.jsonl"
        entries = map(json.loads, file.read_text().splitlines() if file.exists() else [])
        return [e for e in entries if (run is None or e["run"] == run.id) and tool in (None, e["tool"])]

    def patched(self, code):
        """Variables that make a process run this code first, as if Roundel's own had changed."""
        (self.folder / "patch").mkdir(exist_ok=True)
        (self.folder / "patch/sitecustomize.py").write_text(code)
        return {"PYTHONPATH": str(self.folder / "patch")}

    def open_gate(self, name):
        (self.folder / f"gate-{name}").touch()

    def logged(self, level):
        lines = [line for process in self.processes for line in process.log.read_text().splitlines()]
        return [entry for line in lines if line.startswith("{") and (entry := json.loads(line))["level"] == level]


def team(*members, strategy="sequential", **keys):
    return {"name": "team", "strategy": strategy, "members": list(members), **keys}


def call(tool, id=None, **args):
    return {"tool": tool, "args": args, **({"id": id} if id else {})}


def agent(model, tools="*", **keys):
    return {"name": "agent", "model": model, "tools": tools, **keys}


def script(*turns, delay=0):
    """A scripted model. A turn is its final text, or a list of `call`s."""
    replies = [
        {"text": turn}
        if isinstance(turn, str)
        else {"tool_calls": [{"name": each["tool"], "arguments": each["args"]} for each in turn]}
        for turn in turns
    ]
    return {
        "provider": "scripted",
        "concurrency": 100_000,
        "script": [{**reply, "delay_seconds": delay} for reply in replies],
    }
