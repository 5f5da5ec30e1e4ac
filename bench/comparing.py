"""The "agent loop" on each engine in turn, in rounds, so that a machine's moods fall on all alike."""

import json
import subprocess
from collections import defaultdict
from pathlib import Path
from statistics import median

from bench import on_roundel
from bench.targets import Target
from tests.support.deployment import new_database, sql

ROUNDS = 3
PEERS = ("dbos", "langgraph", "langgraph-delta")
REPOSITORY = Path(__file__).parents[1]

# Runs, runs at once, and turns.
BUSY, ALONE, LONG = (500, 50, 10), (50, 1, 10), (1, 1, 1000)


def against_peers(postgres):
    samples = defaultdict(list)
    for round in range(1, ROUNDS + 1):
        for load in (BUSY, ALONE, LONG):
            # The long run has targets against Roundel alone. On LangGraph's usual channel it would store gigabytes.
            for engine in ("roundel", *PEERS) if load != LONG else ("roundel", "dbos"):
                figures = measure(postgres, engine, *load)
                samples[engine, load].append(figures)
                print(
                    f"round {round}: {engine} {figures.get('version', '')} {load}: {speed(figures):.0f} steps/s",
                    flush=True,
                )

    def steps_a_second(engine, load):
        return median(map(speed, samples[engine, load]))

    def kib(engine, load):
        return median(figures["bytes"] for figures in samples[engine, load]) / load[0] / 1024

    print(f"\n{'':<16}{'steps/s, 50 at once':>21}{'ms a step':>11}{'KiB a run':>11}{'at 1,000 turns':>24}")
    for engine in ("roundel", *PEERS):
        row = f"{steps_a_second(engine, BUSY):>21.0f}{1000 / steps_a_second(engine, ALONE):>11.2f}"
        row += f"{kib(engine, BUSY):>11.1f}"
        long = (
            f"{1000 / steps_a_second(engine, LONG):>9.2f} ms{kib(engine, LONG):>8.0f} KiB"
            if samples[engine, LONG]
            else ""
        )
        print(f"{engine:<16}{row}{long}")

    fastest = max(steps_a_second(peer, BUSY) for peer in PEERS)
    alone = steps_a_second("roundel", ALONE)
    return [
        Target("steps a second, against the fastest peer", steps_a_second("roundel", BUSY) / fastest, "x", at_least=4),
        Target("time a step, against DBOS", steps_a_second("dbos", ALONE) / alone, "x", at_most=1),
        Target("bytes a run, against DBOS", kib("roundel", BUSY) / kib("dbos", BUSY), "x", at_most=1.75),
        Target(
            "bytes a turn at 1,000 turns, against 10",
            kib("roundel", LONG) / 100 / kib("roundel", BUSY),
            "x",
            at_most=1.05,
        ),
        Target("time a step at 1,000 turns, against 10", alone / steps_a_second("roundel", LONG), "x", at_most=1.2),
    ]


def speed(figures):
    return figures["steps"] / figures["seconds"]


def measure(postgres, engine, runs, at_once, turns):
    sql(postgres.url, "CHECKPOINT")  # So that no engine pays for what the one before it wrote.
    if engine == "roundel":
        return on_roundel.measure(postgres, runs, at_once, turns)
    command = [REPOSITORY / ".venv-peers/bin/python", REPOSITORY / "bench/peers/run.py", engine]
    command += [
        f"--database-url={new_database(postgres)}",
        f"--runs={runs}",
        f"--at-once={at_once}",
        f"--turns={turns}",
    ]
    return json.loads(subprocess.check_output(command))
