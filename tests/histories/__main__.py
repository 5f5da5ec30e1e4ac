"""Saves what this version stores and offers, in a folder of its name, for all later versions to be tested against."""

import gzip
import json
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from roundel_stack import Stack
from tests.histories import using
from tests.histories.interface import interface
from tests.histories.releases import RELEASES, files_of
from tests.support.deployment import Deployment, new_database

LISTS = (
    "runs", "reviews", "handoffs", "definitions", "documents", "collections", "memories", "snapshots", "plans", "keys",
    "members", "webhooks", "workspaces",
)  # fmt: skip
OTHERS = (
    "grants?all=true", "usage?by=run,model,day", "threads/talk/messages", "plugins/notes", "saved-teams",
    "graph/nodes?query=Lovelace", "events?workspace=*&limit=10000",
)  # fmt: skip
LAST_PROMPTS = "SELECT stream, max(seq) FROM roundel.events WHERE type = 'model.requested' AND size > 0 GROUP BY 1"


def answers(roundel):
    """What the gateway says of all that is stored, by path."""
    paths = [f"/v1/{each}?limit=200" for each in LISTS] + [f"/v1/{each}" for each in OTHERS]
    for run in roundel.client.runs.list():
        paths += [f"/v1/runs/{run.id}{part}" for part in ("", "/verify", "/timeline?limit=10000")]
    asked = roundel.sql(LAST_PROMPTS)
    paths += [f"/v1/runs/{run}/prompts/{seq}?neutral=true" for run, seq in asked]
    return {path: roundel.http.get(path).raise_for_status().json() for path in paths}


def save(roundel, postgres, folder):
    assert (applied := roundel.cli("apply")).returncode == 0, applied.stderr
    keys, recorded = using.workspaces(roundel), using.every_strategy(roundel)
    for use in (using.grants_and_erasure, using.memory, using.plugins, using.plans, using.schedules_and_triggers):
        use(roundel)
    waiting = using.leave_waiting(roundel, keys)
    using.import_the_rare(roundel)
    exported = {name: run.export().decode() for name, run in recorded.items()}
    notes = {"keys": keys, "waiting": {name: run.id for name, run in waiting.items()}, "answers": answers(roundel)}
    roundel.processes[0].stop()
    dump = subprocess.check_output([postgres.bin / "pg_dump", "--no-owner", roundel.database_url])
    folder.mkdir(parents=True)
    (folder / "database.sql.gz").write_bytes(gzip.compress(dump, mtime=0))
    for name, content in {"notes": notes, "runs": exported, "project": FILES, "interface": interface()}.items():
        (folder / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps(content, indent=1).encode(), mtime=0))


FILES = files_of(Path(__file__).with_name("project")) | using.definitions() | {"tools/ledger_tools.py": ""}
target = RELEASES / version("roundel")
if target.exists():
    sys.exit(f"{target.name} is saved already, and what was released never changes. Raise the version first.")
with tempfile.TemporaryDirectory() as name, Stack(Path(name) / "servers", nats=False) as stack:
    with Deployment(Path(name), new_database(stack.postgres), files=FILES) as roundel:
        roundel.start("dev")
        save(roundel, stack.postgres, Path(name) / "saved")
    shutil.copytree(Path(name) / "saved", target)
