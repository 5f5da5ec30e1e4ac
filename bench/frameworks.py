"""What `durable` adds to a step of another framework's agent. The model is the fake server, which answers at once."""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from bench.targets import Target
from tests.frameworks.project import FRAMEWORKS, answer, files_of, task, use
from tests.support.deployment import Deployment, new_database
from tests.support.fake_models import FakeModel

_BARE = """
import asyncio, sys, time
import desk

desk.agent = desk.clerk

async def main():
    for _ in range(int(sys.argv[2])):
        began = time.perf_counter()
        await desk.streamed.function(None, sys.argv[1])
        print(time.perf_counter() - began)

asyncio.run(main())
"""


def a_durable_agents_step(postgres, turns=20, rounds=6):
    """A turn is two steps: a request and a read. Both sides stream. The first round warms up."""
    text, steps, targets = task(*([use("lookup", str(nth))] for nth in range(turns))), 2 * turns + 1, []
    for framework in FRAMEWORKS:
        with FakeModel("openai-compatible", answer) as model, tempfile.TemporaryDirectory() as folder:
            options = {"files": files_of(framework), "environment": {"MODEL_URL": model.url}}
            with Deployment(Path(folder), new_database(postgres), **options) as deployment:
                path = {"PYTHONPATH": f"{deployment.project}/tools:{deployment.project}/workflows"}
                command = [sys.executable, "-c", _BARE, text, str(rounds)]
                bare = list(map(float, subprocess.check_output(command, env=deployment.environment | path).split()))
                deployment.start("dev")
                runs = [deployment.run("streamed", text) for _ in range(rounds)]
        assert {run.status for run in runs} == {"succeeded"}
        durable = [(run.ended_at - run.created_at).total_seconds() for run in runs]
        without, within = (median(seconds[1:]) / steps * 1000 for seconds in (bare, durable))
        print(f"{framework}: a step takes {without:.1f} ms bare, and {within:.1f} ms under durable")
        targets.append(Target(f"time that durable adds to a step of {framework}", within - without, "ms", at_most=2))
    return targets
