"""How soon a quiet workspace's tool call starts, beside a workspace that fills every slot."""

import tempfile
import time
from pathlib import Path

from bench.targets import Target
from roundel import Client
from tests.support.deployment import KEY, Deployment, call, new_database, team
from tests.support.waiting import until

TOOL = """
import time
from roundel import tool

@tool(effect="read")
def clock() -> float:
    "Say when the call began."
    return time.time()
"""


def beside_a_noisy_workspace(postgres):
    """Twenty runs ask for 100 calls each, none of which ends. The figure is the worst of 20, from before the POST."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Deployment(Path(folder), new_database(postgres), files={"tools/clock.py": TOOL}) as deployment,
    ):
        (dev,) = deployment.start("dev")
        deployment.http.post("/v1/workspaces", json={"id": "noisy"}).raise_for_status()
        noisy = Client(deployment.url, KEY, workspace="noisy")
        for _ in range(20):
            noisy.runs.start(team(*[call("look", seconds=100)] * 100, strategy="parallel"))
        until(lambda: dev.metric("roundel_consumer_lag_calls") == 1900 and len(deployment.ledger()) == 100)
        waits = [-time.time() + deployment.run(team(call("clock"))).output for _ in range(20)]
    return [Target("a quiet workspace's tool call, beside 2,000 slow ones, starts", max(waits), "s", at_most=1)]
