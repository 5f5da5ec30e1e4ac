"""The "agent loop" on each engine in turn, in rounds, so that a machine's moods fall on all alike.

`ENGINES=agent,workflow,restate-tuned` picks among `ENGINES`, and `ROUNDS=1` says how many rounds.
"""

import json
import os
import subprocess
from collections import defaultdict
from contextlib import suppress
from statistics import StatisticsError, median

from bench import on_restate, on_roundel
from bench.costs import COUNTS, meter
from bench.targets import Target
from tests.support.deployment import new_database, sql

ENGINES = (*on_roundel.WORKLOADS, "restate-tuned", "restate", "dbos", "langgraph", "langgraph-delta")
STEPS = 21
LOADS = {"busy": {"at_once": 50, "seconds": 3}, "alone": {"at_once": 1, "seconds": 1}}


def against_peers(postgres):
    engines = os.environ.get("ENGINES", ",".join(ENGINES)).split(",")
    if unknown := set(engines) - set(ENGINES):
        raise SystemExit(f"ENGINES has {unknown.pop()!r}. Choose among {','.join(ENGINES)}.")
    samples = Samples()
    for round in range(1, int(os.environ.get("ROUNDS", 3)) + 1):
        for engine, load, figures in _a_round(postgres, engines):
            samples[engine, load].append(figures)
            print(f"round {round}: {engine}, {load}: {figures['runs']} runs in {figures['seconds']:.2f} s", flush=True)
    _print_tables(samples, engines)
    return list(_targets(samples))


class Samples(defaultdict):
    """The figures of each round, by engine and load. Each method gives the median of the rounds."""

    def __init__(self):
        super().__init__(list)

    def a_run(self, engine, load, figure, part=None):
        return median((each[figure][part] if part else each[figure]) / each["runs"] for each in self[engine, load])

    def speed(self, engine):
        return STEPS / self.a_run(engine, "busy", "seconds")

    def ms_a_step(self, engine):
        return self.a_run(engine, "alone", "seconds") / STEPS * 1000

    def stored(self, engine):
        return self.a_run(engine, "busy", "stored")


def _a_round(postgres, engines):
    """Each engine starts anew, and only one runs at a time. Roundel's workloads share one start."""
    if workloads := [engine for engine in engines if engine in on_roundel.WORKLOADS]:
        yield from _on_roundel(postgres, workloads)
    for engine in (engine for engine in engines if engine not in workloads):
        sql(postgres.url, "CHECKPOINT")  # So that no engine pays for what the one before it wrote.
        if engine.startswith("restate"):
            with on_restate.restate(tuned=engine == "restate-tuned") as measure:
                yield from ((engine, name, measure(**load)) for name, load in LOADS.items())
        else:
            command = [on_restate.PEERS_PYTHON, on_restate.PEERS / "run.py", engine, new_database(postgres)]
            measured = json.loads(subprocess.check_output([*command, json.dumps(LOADS)]))
            yield from ((engine, name, figures) for name, figures in measured.items())


def _on_roundel(postgres, workloads):
    with meter(postgres) as counting, on_roundel.roundel(postgres, 10, 1000, nats_url=counting.nats.url) as deployment:
        for workload in workloads:
            target = on_roundel.WORKLOADS[workload]
            on_roundel.run_many(deployment, *target, 10, runs=10)
            sql(postgres.url, "CHECKPOINT")
            for name, load in LOADS.items():
                yield workload, name, on_roundel.measure(deployment, counting, *target, **load)
        if "agent" in workloads:
            yield "agent", "long", on_roundel.measure(deployment, counting, "turns-1000", "Begin.", 1, runs=1)


def _print_tables(samples, engines):
    print(f"\n{'':<16}{'steps/s, 50 at once':>20}{'ms a step, alone':>18}{'KiB a run':>11}   processor ms a step")
    for engine in engines:
        first = samples[engine, "busy"][0]
        stored = f"{samples.stored(engine) / 1024:.1f}" if "stored" in first else ""
        shares = {name: samples.a_run(engine, "busy", "processor", name) / STEPS * 1000 for name in first["processor"]}
        processor = f"{sum(shares.values()):.2f}: " + ", ".join(f"{name} {ms:.3f}" for name, ms in shares.items())
        print(f"{engine:<16}{samples.speed(engine):>20.0f}{samples.ms_a_step(engine):>18.2f}{stored:>11}   {processor}")
    print(f"\n{'Roundel, a step':<16}" + "".join(f"{name:>12}" for name in COUNTS))
    for engine in (engine for engine in engines if engine in on_roundel.WORKLOADS):
        for load in LOADS:
            counts = (samples.a_run(engine, load, "counts", name) / STEPS for name in COUNTS)
            print(f"{f'{engine}, {load}':<16}" + "".join(f"{count:>12.2f}" for count in counts))


def _targets(samples):
    """Return the targets whose engines were measured."""
    speed, ms, stored, restate = samples.speed, samples.ms_a_step, samples.stored, "restate-tuned"
    ratios = [
        ("Python workflow, steps a second, against tuned Restate", speed, "workflow", restate, {"at_least": 1}),
        ("agent loop, steps a second, against tuned Restate", speed, "agent", restate, {"at_least": 0.75}),
        ("steps a second with a write tool, against a read", speed, "write", "agent", {"at_least": 0.85}),
        ("agent loop, time a step alone, against tuned Restate", ms, "agent", restate, {"at_most": 0.9}),
        ("agent loop, bytes a run, against DBOS", stored, "agent", "dbos", {"at_most": 1.5}),
    ]
    for what, figure, ours, theirs, bound in ratios:
        with suppress(StatisticsError):
            yield Target(what, figure(ours) / figure(theirs), "x", **bound)
    if samples["agent", "long"]:
        bytes_a_turn = samples.a_run("agent", "long", "stored") / 1000
        ms_a_step = samples.a_run("agent", "long", "seconds") / 2001 * 1000
        yield Target("bytes a turn at 1,000 turns, against 10", bytes_a_turn * 10 / stored("agent"), "x", at_most=1.05)
        yield Target("time a step at 1,000 turns, against 10", ms_a_step / ms("agent"), "x", at_most=1.2)
