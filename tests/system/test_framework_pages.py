"""The example on each framework's page, as a slice of the contract that `make test-frameworks` runs whole.

They use the Responses API, and a price that only the registry knows.
"""

import pytest

from tests.frameworks.project import FRAMEWORKS, decide, output
from tests.repository.test_docs import ALL_BLOCKS
from tests.support.deployment import KEY
from tests.support.fake_models import FakeModel, Says

LOOK_UP, PAY = [("lookup_order", {"order": "A1"})], [("pay_back", {"order": "A1", "cents": 9000})]


def answer(request):
    turns = [LOOK_UP, PAY, PAY] if request.messages[0].text == "Twice." else [LOOK_UP, PAY]
    return Says(calls=turns[request.replies]) if request.replies < len(turns) else Says(request.messages[-1].text)


def block(framework, name):
    """Each page's workflow is called after its framework, so that one project holds all three."""
    wanted = f"{framework.replace('_', '-')}.md", name
    (code,) = (code for page, _, title, code in ALL_BLOCKS if (page, title) == wanted)
    return code.replace("def support(", f"def {framework}(").replace('"support"', f'"{framework}"')


@pytest.fixture(scope="module")
def model():
    with FakeModel("openai", answer, model="gpt-4.1") as fake:
        yield fake


@pytest.fixture(scope="module")
def roundel(deploy_for_module, model):
    files = {f"workflows/with_{each}.py": block(each, "workflows/support.py") for each in FRAMEWORKS}
    environment = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "none", "ROUNDEL_IMPORT_SECONDS": "90"}
    with deploy_for_module("dev", files=files, environment=environment) as deployment:
        yield deployment
        assert (deployment.logged("error"), model.refused) == ([], [])


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_example_runs_and_is_paid_for(roundel, model, framework, monkeypatch, capsys):
    monkeypatch.setenv("ROUNDEL_URL", roundel.url)
    monkeypatch.setenv("ROUNDEL_API_KEY", KEY)
    model.requests.clear()
    exec(block(framework, None), names := {})
    assert capsys.readouterr().out == "Paid 9000 for A1.\n"
    run = roundel.client.runs.get(names["run"].id)
    assert [each.name for each in run.steps[1:]] == ["clerk", "lookup_order", "clerk", "pay_back", "clerk"]
    assert run.usage.cost_usd == pytest.approx(sum(2 * read + 8 * written for read, written in model.billed) / 1e6)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_write_is_not_repeated_unasked_and_a_fork_asks_no_model_again(roundel, model, framework):
    run = decide(roundel, roundel.run(framework, "Twice."), "approve")
    assert roundel.pending(run)[0].kind == "repeat"
    run = decide(roundel, run, "reject")
    assert "did not run" in output(run)
    model.requests.clear()
    fork = run.fork(roundel.events(run, "model.completed")[-1]["seq"]).wait(60)
    assert (output(fork), model.requests) == (run.output, [])
