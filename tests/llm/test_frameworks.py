"""A durable agent of each framework against llama.cpp's server."""

import pytest

from tests.frameworks.project import FRAMEWORKS, files_of
from tests.llm.server import MODEL, config


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_an_answer_is_recorded_with_its_usage_and_cost(deploy, llama_url, framework):
    models = {"default": config("openai-compatible", llama_url, price={"input": 1, "output": 1})}
    environment = {"MODEL_URL": f"{llama_url}/v1", "MODEL_NAME": MODEL}
    roundel = deploy("dev", configuration={"models": models}, files=files_of(framework), environment=environment)
    run = roundel.client.runs.start("chat", "What is the capital of France?", budget={"usd": 1}).wait(90)
    assert "Paris" in (run.output or ""), (run.error, run.paused_for)
    (answer,) = (it["data"] for it in roundel.events(run, "model.completed"))
    assert (answer["message"]["text"], answer["usage"]["estimated"]) == (run.output, False)
    assert run.usage.cost_usd == pytest.approx((run.usage.input_tokens + run.usage.output_tokens) / 1e6)
