"""What a warm plugin call adds to a tool call."""

import tempfile
from pathlib import Path
from statistics import median

from bench.targets import Target
from tests.support.deployment import Deployment, agent, call, new_database, script
from tests.support.plugins import probe

CALLS, ROUNDS = 50, 10
PAIRS = {"read": ("echo", "probe__echo"), "write": ("note", "probe__note")}
NOTE = "from roundel import tool\n\n@tool\nasync def note(value: str):\n    return value\n"


def a_warm_call(postgres):
    """An agent's calls of tools that give back their argument: a project's and a plugin's, by turns."""
    took = {tool: [] for pair in PAIRS.values() for tool in pair}
    models = {tool: script(*([call(tool, value=str(nth))] for nth in range(CALLS)), "Done.") for tool in took}
    configuration = {"models": models, "permissions": {"tools": {"*": "allow"}}}
    with (
        tempfile.TemporaryDirectory() as folder,
        Deployment(Path(folder), new_database(postgres), configuration, {"tools/note.py": NOTE}) as one,
    ):
        one.start("dev")
        one.client.plugins.enable(
            one.client.plugins.install(probe(tools=[{"name": "echo", "effect": "read"}, "note"])).id
        )
        for round in range(1 + ROUNDS):  # The first warms up.
            for tool, times in took.items():
                run = one.run(agent(tool, tool, max_iterations=CALLS + 1), "Begin.")
                times += _milliseconds(run) if round else ()
    targets = []
    for effect, pair in PAIRS.items():
        plain, plugin = (median(took[tool]) for tool in pair)
        print(f"a {effect}: {plain:.3f} ms, and a plugin's {plugin:.3f} ms; medians of {CALLS * ROUNDS}")
        targets.append(Target(f"what a warm plugin call adds to a {effect}", plugin - plain, "ms", at_most=5))
    return targets


def _milliseconds(run):
    """Return the milliseconds from each `tool.requested` to its `tool.completed`."""
    times = [event.time for event in run.events() if event.type in ("tool.requested", "tool.completed")]
    assert len(times) == 2 * CALLS
    return [(end - start).total_seconds() * 1000 for start, end in zip(times[::2], times[1::2], strict=True)]
