"""Saves what this version stores and offers, in a folder of its name, for all later versions to be tested against."""

import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from roundel_stack import Stack
from tests.histories import using
from tests.histories.answers import answers
from tests.histories.interface import interface
from tests.histories.releases import RELEASES, dump_of, files_of, write
from tests.histories.waiting import saving
from tests.support.deployment import Deployment, new_database
from tests.support.waiting import until

LISTS = (
    "runs", "reviews", "handoffs", "definitions", "documents", "collections", "memories", "snapshots", "plans", "keys",
    "members", "webhooks", "workspaces", "threads",
)  # fmt: skip
OTHERS = (
    "grants?all=true", "usage?by=run,model,day", "threads/talk/messages", "plugins/notes", "saved-teams",
    "graph/nodes?query=Lovelace", "events?workspace=*&limit=10000",
)  # fmt: skip
SIGNING = {"ROUNDEL_SIGNING_KEY": "A" * 43 + "="}
USES = (
    using.values_stored_apart, using.retries, using.grants_and_erasure, using.memory, using.plugins, using.plans,
    using.schedules_and_triggers,
)  # fmt: skip
PATHS = [f"/v1/{each}?limit=200" for each in LISTS] + [f"/v1/{each}" for each in OTHERS]


def save(roundel, postgres, folder):
    assert (applied := roundel.cli("apply")).returncode == 0, applied.stderr
    keys, recorded = using.workspaces(roundel), using.every_strategy(roundel) | using.python_workflows(roundel)
    for use in USES:
        use(roundel)
    waiting = using.leave_waiting(roundel, keys)
    using.import_the_rare(roundel)
    exported = {name: run.export().decode() for name, run in recorded.items()}
    ids = {name: run.id for name, run in waiting.items()}
    signed = until(lambda: roundel.cli("log", "checkpoint").stdout)
    notes = {"keys": keys, "waiting": ids, "answers": answers(roundel, PATHS), "checkpoint": signed}
    roundel.processes[0].stop()
    write(folder, dump_of(roundel, postgres), notes=notes, runs=exported, project=FILES, interface=interface())


FILES = files_of(Path(__file__).with_name("project")) | using.definitions() | {"tools/ledger_tools.py": ""}
target = RELEASES / version("roundel")
if target.exists():
    sys.exit(f"{target.name} is saved already, and what was released never changes. Raise the version first.")
with tempfile.TemporaryDirectory() as name, Stack(Path(name) / "servers", nats=False) as stack:
    with Deployment(Path(name), new_database(stack.postgres), files=FILES, environment=SIGNING) as roundel:
        roundel.start("dev")
        save(roundel, stack.postgres, Path(name) / "saved")
    saving.save(Path(name) / "waiting", stack.postgres, Path(name) / "saved/waiting")
    shutil.copytree(Path(name) / "saved", target)
