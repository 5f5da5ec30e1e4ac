"""Offline replay: from an export's bytes to the verdict, with the chain verified and every prompt compared."""

import time
from statistics import median

from bench.on_roundel import roundel
from bench.targets import Target
from roundel_testing.replay import Project


def an_offline_replay(postgres, turns=2500, short_runs=100):
    """One long run, and many of ten turns."""
    with roundel(postgres, turns, 10) as deployment:
        runs = deployment.client.runs
        long = [runs.start(f"turns-{turns}").wait(600).export()]
        short = [runs.start("turns-10").wait(60).export() for _ in range(short_runs)]
        stored = {each.name: each.definition for each in deployment.client.definitions.list()}
        deployment.processes[0].stop()
        project = Project(deployment.project, stored)

        def events_a_second(exports):
            began = time.perf_counter()
            replayed = [project.replay(each) for each in exports]
            assert all(each.same for each in replayed)
            return sum(each.events for each in replayed) / (time.perf_counter() - began)

        rates = [median(events_a_second(exports) for _ in range(5)) for exports in (long, short)]
    return [
        Target(f"offline replay of a run of {turns:,} turns", rates[0], "events/s", at_least=20_000),
        Target(f"offline replay of {short_runs} runs of 10 turns", rates[1], "events/s", at_least=20_000),
    ]
