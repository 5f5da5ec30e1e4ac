import asyncio

import pytest

from roundel_contracts.conversation import AssistantMessage, Prompt, UserMessage
from roundel_contracts.models import ModelConfig, ModelSettings
from roundel_models.pool import ModelExchange, ModelPool
from roundel_models.provider import Reply
from roundel_models.scripted import Scripted
from roundel_values.scrubber import Scrubber
from tests.support.fake_models import FakeModel, Refuses, Says
from tests.support.waiting import until


def pool_of(**config):
    return ModelPool({"m": ModelConfig(**config)}, Scrubber(["hunter22"]))


async def call(pool, text="Hi", pieces=None, limit=None):
    config = pool.models["m"].config
    settings = ModelSettings(provider=config.provider, model=config.model, max_output_tokens=limit)
    exchange = ModelExchange(
        Prompt(model="m", settings=settings, system="", messages=(UserMessage(text=text),), tools=()), 1, 100
    )
    exchange.pieces = [] if pieces is None else pieces
    return await pool.call(exchange, exchange.pieces.append)


@pytest.fixture
def fake():
    answers = {
        "Hi": Says("Hello"),
        "uncounted": Says("Hello", usage=False),
        "cut": Says("Hello there", cut=True),
        "down": Refuses(500, message="hunter22 is down"),
        "wrong": Refuses(400),
        "empty": Says(" \n"),
        "thought": Says("<think>Hm.</think>"),
        "reasoned": Says(signed=True),
        "filtered": Says("The terms are", stop="content_filter: RECITATION"),
        "unmarked": Says("Perhaps 5000. " * 20 + "</think> 50", usage=False),
        "open fence": Says(["```json\n5000\n", "</think>\n", "50"]),
        "doubtful": Says("Models print </think> when they are done"),
        "cut in thought": Says("<think>" + "Perhaps 5000. " * 20, cut=True),
    }
    with FakeModel("openai-compatible", lambda request: answers[request.messages[0].text]) as server:
        yield server


async def test_usage_is_priced_and_what_is_missing_is_estimated_and_never_free(fake):
    pool = pool_of(**fake.config(price={"input": 1e6, "output": 2e6}))
    for text, estimated in (("Hi", False), ("uncounted", True), ("cut", True)):
        usage = (outcome := await call(pool, text)).usage
        assert (usage.estimated, usage.output_tokens > 0) == (estimated, True)
        assert usage.cost_usd == usage.input_tokens + 2 * usage.output_tokens
    assert outcome.partial == "Hello there"
    assert (await call(pool, "down")).usage.cost_usd == 0


async def test_five_failures_in_a_row_open_the_breaker_and_two_probes_close_it(fake):
    pool = pool_of(**fake.config(breaker={"seconds": 1}))
    model = pool.models["m"]
    for text in ["down"] * 4 + ["Hi"] + ["wrong"] * 6 + ["down"] * 4:
        await call(pool, text)
    assert model.breaker == "closed"
    await call(pool, "down")
    error, sent = (await call(pool)).error, len(fake.requests)
    assert (error.code, sent, model.health, "*** is down" in error.message) == (
        "model_unavailable",
        16,
        "unhealthy",
        True,
    )
    assert 0 < (await call(pool)).retry_after <= 1
    await asyncio.to_thread(until, lambda: model.breaker == "half_open")
    await call(pool)
    assert model.breaker == "half_open"
    assert {outcome.TYPE for outcome in await asyncio.gather(*(call(pool) for _ in range(8)))} == {"model.completed"}
    assert (model.breaker, model.health) == ("closed", "degraded")
    for _ in range(30):
        await call(pool)
    assert model.health == "healthy"


async def test_a_call_that_takes_too_long_is_ended():
    pool = pool_of(provider="scripted", script=[{"delay_seconds": 600}], timeout_seconds=0.01)
    assert (await call(pool)).error.code == "model_timeout"


async def test_the_first_rule_that_holds_gives_the_reply():
    rules = [
        {"when": {"last.text": {"$regex": "(?i)refund"}}, "tool_calls": [{"name": "refund"}]},
        {"when": {"last.text": "Hi"}, "text": "Hello"},
    ]
    pool = pool_of(provider="rules", rules=rules)
    assert (await call(pool, "Refund me")).message.tool_calls[0].name == "refund"
    assert (await call(pool)).message.text == "Hello"
    assert (await call(pool, "Eh?")).error.message.startswith("No rule fits")


async def test_health_is_judged_as_the_model_says(fake):
    pool = pool_of(**fake.config(health={"calls": 2, "healthy": 1.0, "degraded": 0.1}))
    seen = [(await call(pool, text), pool.models["m"].health)[1] for text in ("down", "Hi", "Hi")]
    assert seen == ["unhealthy", "degraded", "healthy"]


@pytest.mark.parametrize("returned", ["Hello", Reply("Hello", None), Reply(AssistantMessage(text="Hello"), {})])
async def test_a_provider_that_returns_no_reply_fails_the_call_for_good(monkeypatch, returned):
    async def complete(*_):
        return returned

    monkeypatch.setattr(Scripted, "complete", complete)
    error = (await call(pool_of(provider="scripted", script=[{"text": "Unused."}]))).error
    assert (error.retryable, "must return a Reply" in error.message) == (False, True)


async def test_a_reply_with_no_answer_may_be_asked_for_again_is_paid_for_and_opens_no_breaker(fake):
    pool = pool_of(**fake.config(breaker={"failures": 1}))
    outcomes = [await call(pool, text) for text in ("empty", "thought", "reasoned", "filtered")]
    assert [each.error.code for each in outcomes] == ["model_empty_reply"] * 3 + ["model_unfinished"]
    assert all(each.error.retryable and each.usage.input_tokens for each in outcomes)
    assert (pool.models["m"].breaker, pool.models["m"].health) == ("closed", "healthy")


class Unwithdrawn(list):
    def clear(self):
        pytest.fail("A draft was streamed.")


async def test_reasoning_without_an_opening_tag_is_in_no_stream(fake):
    pool, heard = pool_of(**fake.config()), (Unwithdrawn(), Unwithdrawn())
    first, _ = [await call(pool, "unmarked", pieces) for pieces in heard]
    assert (first.message.text, first.usage.output_tokens > 50, *map("".join, heard)) == ("50", True, "50", "50")


@pytest.mark.parametrize("text", ["unmarked", "open fence"])
async def test_a_draft_that_was_streamed_is_withdrawn(fake, text):
    pool, pieces = pool_of(**fake.config()), []
    await call(pool)
    assert ((await call(pool, text, pieces)).message.text, "".join(pieces)) == ("50", "50")


@pytest.mark.parametrize(("start", "heard"), [("Okay, so 5000", []), ("It left on", ["It left on"])])
async def test_a_slow_first_reply_is_streamed_unless_it_opens_as_reasoning(monkeypatch, start, heard):
    pieces = []

    async def complete(self, prompt, on_text):
        on_text(start)
        await asyncio.sleep(0.01)
        assert pieces == heard
        return Reply(AssistantMessage(text=start), None)

    monkeypatch.setattr("roundel_models.pool._TRIAL_SECONDS", 0)
    monkeypatch.setattr("roundel_models.openai_compatible.OpenAICompatible.complete", complete)
    outcome = await call(pool_of(provider="openai-compatible", base_url="http://127.0.0.1:9", model="m"), pieces=pieces)
    assert (outcome.message.text, pieces) == (start, [start])


async def test_a_closing_tag_inside_a_sentence_gives_no_half_answer(fake):
    assert (await call(pool_of(**fake.config()), "doubtful")).error.code == "model_unfinished"


async def test_too_long_is_blamed_on_a_guessed_limit_first():
    with FakeModel("openai-compatible", lambda request: Refuses(400, code="context_length_exceeded")) as fake:
        tries = [({}, 16_384), ({}, 4096), ({"context_window": 100_000}, 16_384)]
        codes = [(await call(pool_of(**fake.config(**known)), limit=limit)).error.code for known, limit in tries]
    assert codes == ["model_request", "model_context_length", "model_context_length"]


async def test_reasoning_that_breaks_off_is_paid_for(fake):
    outcome = await call(pool_of(**fake.config()), "cut in thought")
    assert (outcome.partial, outcome.usage.output_tokens > 50) == (None, True)


async def test_a_turn_of_calls_under_signed_thinking_is_kept_as_it_came():
    says = Says("<thinking>Look first.</thinking>", [("look", {})], signed=True)
    with FakeModel("anthropic", lambda request: says) as server:
        assert (await call(pool_of(**server.config()))).message.text == says.text
