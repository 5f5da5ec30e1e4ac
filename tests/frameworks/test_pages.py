"""The example on each framework's page runs, with the Responses API and a price that only the registry knows."""

import subprocess
import sys

import pytest

from tests.frameworks.project import FRAMEWORKS
from tests.repository.test_docs import ALL_BLOCKS
from tests.support.deployment import KEY, clean_environment
from tests.support.fake_models import FakeModel, Says

TURNS = [[("lookup_order", {"order": "A1"})], [("pay_back", {"order": "A1", "cents": 9000})]]


def answer(request):
    return Says(calls=TURNS[request.replies]) if request.replies < 2 else Says(request.messages[-1].text)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_example_runs(deploy, framework):
    blocks = {title: code for page, _, title, code in ALL_BLOCKS if page == f"{framework.replace('_', '-')}.md"}
    program = blocks.pop(None)
    with FakeModel("openai", answer, model="gpt-4.1") as model:
        roundel = deploy("dev", files=blocks, environment={"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "none"})
        environment = clean_environment(ROUNDEL_URL=roundel.url, ROUNDEL_API_KEY=KEY)
        said = subprocess.run(
            [sys.executable, "-c", program], env=environment, capture_output=True, text=True, timeout=90
        )
    assert said.stdout == "Paid 9000 for A1.\n", (said.stderr, model.refused)
    (run,) = roundel.client.runs.list()
    assert run.usage.cost_usd == pytest.approx(sum(2 * read + 8 * written for read, written in model.billed) / 1e6)
