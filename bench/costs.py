"""What a step costs, read from outside Roundel: from NATS's monitor, Postgres's statistics and the kernel."""

import os
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

from roundel_stack import Nats
from roundel_stack.ports import free_port
from tests.support.deployment import sql

COUNTS = ("messages", "statements", "commits", "events", "bytes")
"""Messages to and from NATS; statements sent to Postgres; transactions that wrote; events; bytes of their rows."""

_STATEMENTS = """
    SELECT query, sum(calls)::bigint FROM pg_stat_statements
    WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database()) AND query !~ 'the meter|pg_stat'
    GROUP BY query
"""
_OTHER_COUNTS = """
    SELECT /* the meter */ pg_snapshot_xmax(pg_current_snapshot())::text::bigint AS commits,
           count(*) AS events, sum(pg_column_size(events.*)) AS bytes
    FROM roundel.events
"""


class Meter:
    """Counts for the one Roundel that uses `nats` and `postgres`."""

    def __init__(self, postgres, nats, monitor):
        self.postgres, self.nats, self._monitor = postgres, nats, monitor

    def counts(self, deployment):
        """Each of `COUNTS` so far."""
        connections = self._monitor.get("/connz").json()["connections"]
        messages = sum(each["in_msgs"] + each["out_msgs"] for each in connections)
        statements = self.statements(deployment).total()
        return Counter(messages=messages, statements=statements, **deployment.sql(_OTHER_COUNTS)[0])

    def statements(self, deployment):
        """How often each has run so far, by its text."""
        deployment.sql("CREATE EXTENSION IF NOT EXISTS pg_stat_statements")
        return Counter(dict(map(tuple, deployment.sql(_STATEMENTS))))

    def processor_seconds(self, deployment):
        main = deployment.processes[0].popen.pid
        seconds = processor_seconds(roundel=main, postgres=self.postgres.pid, nats=self.nats.pid)
        seconds["its children"] = seconds["roundel"] - _processes()[main][1]
        seconds["roundel"] -= seconds["its children"]
        return seconds


@contextmanager
def meter(postgres):
    """Starts a NATS that has a monitor. Restarts Postgres, if it does not count statements yet."""
    if not sql(postgres.url, "SHOW shared_preload_libraries")[0][0]:
        sql(postgres.url, "ALTER SYSTEM SET shared_preload_libraries = pg_stat_statements")
        postgres.stop()
        postgres.start()
    address = f"127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory() as folder, httpx2.Client(base_url=f"http://{address}") as monitor:
        nats = Nats(Path(folder), extra_config=f'http: "{address}"')
        nats.start()
        try:
            yield Meter(postgres, nats, monitor)
        finally:
            nats.kill()


def processor_seconds(**pids):
    """The processor time so far of each named process with its descendants, and of this one as `client`."""
    processes, children = _processes(), defaultdict(list)
    for pid, (parent, _, _) in processes.items():
        children[parent].append(pid)

    def of(pid):
        _, own, of_ended_children = processes[pid]
        return own + of_ended_children + sum(map(of, children[pid]))

    return Counter({name: of(pid) for name, pid in pids.items()}, client=time.process_time())


def own_seconds(pid):
    """The processor time of a process's living threads, to the nanosecond."""
    return sum(int(each.read_text().split()[0]) for each in Path(f"/proc/{pid}").glob("task/*/schedstat")) / 1e9


def _processes():
    """Map each process id to its parent, its own processor seconds, and those of its children that have ended."""
    found, ticks = {}, os.sysconf("SC_CLK_TCK")
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = file.read_text().rpartition(")")[2].split()
            user, system, ended_user, ended_system = (int(each) / ticks for each in fields[11:15])
            found[int(file.parent.name)] = (int(fields[1]), user + system, ended_user + ended_system)
    return found
