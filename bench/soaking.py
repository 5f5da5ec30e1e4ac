"""A steady, mixed load for a long time: memory must stay flat, and JetStream within its bound."""

import os
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from statistics import median

from bench.targets import Target
from tests.chaos.load import CONFIGURATION, TURN_SECONDS, Load
from tests.chaos.long_lived import FILES
from tests.support.deployment import Deployment, new_database
from tests.support.web import Site, page

RUNS_A_SECOND = 2
RETENTION_MB = 16


def a_soak(postgres):
    """The users of `make chaos`, with no fault. `MINUTES` says for how long."""
    turns, samples = int(float(os.environ.get("MINUTES", 60)) * 60 / TURN_SECONDS), []
    with tempfile.TemporaryDirectory() as name, Site({"/hook": page(), "/post": page()}) as site:
        folder, configuration = Path(name), CONFIGURATION | {"http": {"allow": [site.place]}}
        environment = {"ROUNDEL_NATS_RETENTION_BYTES": str(RETENTION_MB * 2**20)}
        with Deployment(folder, new_database(postgres), configuration, FILES, environment) as roundel:
            (dev,) = roundel.start("dev")
            load = Load(roundel, 1, site)
            with load.running():
                for turn in range(turns):
                    load.offer(RUNS_A_SECOND * TURN_SECONDS)
                    time.sleep(TURN_SECONDS)
                    samples.append((dev.resident_mb(), _megabytes(folder / "nats")))
                    if turn % 75 == 0:
                        print("{:>6} runs: {:.1f} MB, JetStream {:.1f} MB".format(len(load.accepted), *samples[-1]))
                load.settle(120)
            ends = Counter(run.status for run in roundel.client.runs.list())
            print(f"{dict(ends)}, in {roundel.sql('SELECT roundel.head()')[0][0]} events")
            assert (load.crashes, roundel.logged("error")) == ([], [])
    quarter, (memory, stored) = turns // 4, zip(*samples, strict=True)
    early, late = median(memory[quarter : 2 * quarter]), median(memory[-quarter:])
    return [
        Target(
            f"soak: memory in its last quarter, against its second ({early:.0f} MB)", late / early, "x", at_most=1.05
        ),
        Target(
            f"soak: JetStream's files, with a retention of {RETENTION_MB} MB",
            max(stored),
            "MB",
            at_most=1.5 * RETENTION_MB,
        ),
    ]


def _megabytes(folder):
    total = 0
    for file in folder.rglob("*"):
        with suppress(FileNotFoundError):
            total += file.stat().st_size
    return total / 2**20
