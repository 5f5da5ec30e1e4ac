"""A model that draws a graph has room to think, and is asked again if it gives no answer."""

from types import SimpleNamespace

import pytest

from roundel_contracts.configuration import Configuration
from roundel_memory.graph.facts import entity
from roundel_memory.graph.model_extractor import ExtractionFailed, ModelExtractor
from roundel_values.scrubber import Scrubber
from tests.support.fake_models import FakeModel, Says

GRAPH = '<think>{"nodes": [{"name": "Draft"}]}</think>{"nodes": [{"name": "Ada Lovelace", "type": "person"}]}'


async def names_from(fake):
    configuration = Configuration(models={"m": fake.config()})
    extractor = ModelExtractor(SimpleNamespace(configuration=configuration, scrubber=lambda: Scrubber([])))
    facts = await extractor.extract(
        "m", entity("concept", "Notes"), "Ada Lovelace wrote notes.", lambda pool, it: pool.call(it, it.pieces.append)
    )
    return {each.name for each in facts.entities.values()}


@pytest.mark.parametrize(("format", "model"), [("openai-compatible", "fake"), ("anthropic", "claude-sonnet-5-5")])
async def test_a_long_thought_fits_and_an_empty_reply_is_asked_for_again(format, model):
    replies = iter([Says("<think>Hm.</think>"), Says(GRAPH, output_tokens=12_000)])
    with FakeModel(format, lambda request: next(replies), model=model) as fake:
        assert await names_from(fake) == {"Notes", "Ada Lovelace"}


async def test_a_model_that_never_answers_fails_after_its_retries():
    with FakeModel("openai-compatible", lambda request: Says("")) as fake:
        with pytest.raises(ExtractionFailed, match="was empty"):
            await names_from(fake)
        assert len(fake.requests) == 4
