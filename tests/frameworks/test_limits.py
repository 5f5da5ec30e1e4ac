"""The requests of a `durable` agent count towards the limits of the configured model that it uses."""

from tests.frameworks.project import GATES, PERMISSIONS, answer, files_of, task
from tests.support.fake_models import FakeModel
from tests.support.waiting import until


def test_a_durable_agent_and_a_plain_one_share_a_models_slots(deploy):
    with FakeModel("openai-compatible", answer) as model:
        roundel = deploy(
            "dev",
            configuration={"models": {"default": model.config(concurrency=1)}, "permissions": PERMISSIONS},
            files=files_of("pydantic_ai"),
            environment={"MODEL_URL": model.url, "ROUNDEL_IMPORT_SECONDS": "90"},
        )
        holder = roundel.client.runs.start("support", task("slot"))
        until(lambda: model.requests)
        plain, durable, cancelled = (
            roundel.client.runs.start(it, task()) for it in ({"prompt": "Hi."}, "support", "support")
        )
        until(lambda: roundel.processes[0].metric("roundel_model_calls_waiting") == 3)
        assert (roundel.ended(cancelled.cancel()).usage.input_tokens, len(model.requests)) == (0, 1)
        assert roundel.processes[0].metric("roundel_model_calls_waiting") == 2
        GATES["slot"].set()
        assert [roundel.ended(run).status for run in (holder, plain, durable)] == ["succeeded"] * 3
        assert (len(model.requests), roundel.logged("error")) == (3, [])
