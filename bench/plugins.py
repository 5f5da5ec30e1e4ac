"""What a warm plugin call adds to a tool call."""

import tempfile
from pathlib import Path
from statistics import median

from bench.targets import Target
from tests.support.deployment import Deployment, call, new_database, team
from tests.support.plugins import probe

CALLS, ROUNDS = 200, 5


def a_warm_call(postgres):
    """A chain of calls that give back their argument: of a project's tool, and of a plugin's, by turns."""
    with tempfile.TemporaryDirectory() as folder, Deployment(Path(folder), new_database(postgres)) as one:
        one.start("dev")
        one.client.plugins.enable(one.client.plugins.install(probe()).id)
        took = {"echo": [], "probe__echo": []}
        for round in range(1 + ROUNDS):  # The first warms up.
            for tool, times in took.items():
                run = one.run(team(*[call(tool, value="hi")] * CALLS))
                assert run.status == "succeeded", run.error
                times += _milliseconds(run) if round else ()
    plain, plugin = map(median, took.values())
    print(f"tool call {plain:.3f} ms, plugin call {plugin:.3f} ms: medians of {CALLS * ROUNDS} each")
    return [Target("what a warm plugin call adds to a tool call", plugin - plain, "ms", at_most=5)]


def _milliseconds(run):
    """From each `tool.requested` to its `tool.completed`."""
    times = [event.time for event in run.events() if event.type in ("tool.requested", "tool.completed")]
    return [(end - start).total_seconds() * 1000 for start, end in zip(times[::2], times[1::2], strict=True)]
