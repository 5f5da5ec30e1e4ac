from tests.core.story import agent, given, model_calls, model_fails, model_says, models, returns, seconds_pass

FAILS = ("model.failed", "step.failed", "run.failed")


def asked(story):
    return [request.model for request in story.all("model.requested")]


def waits(story):
    return [(retry.due - retry.at).total_seconds() for retry in story.view.retries]


def test_a_failure_that_may_pass_is_tried_three_more_times_after_growing_waits():
    story = given(agent(), models=models(default={})).when(*[model_fails(), seconds_pass(6)] * 3)
    assert [1 <= wait / 2**nth < 1.25 for nth, wait in enumerate(waits(story))] == [True] * 3
    assert story.view.steps[0].attempt == 1
    story.when(model_fails()).then(*FAILS)


def test_the_count_of_tries_begins_again_after_an_answer():
    story = given(agent(), models=models(default={"retries": {"times": 1}}))
    story.when(model_fails(), seconds_pass(2), model_calls("look"), returns("look"), model_fails())
    story.then("model.failed", "retry.scheduled")


def test_retry_after_is_honoured_and_the_steps_deadline_stands():
    story = given(agent(timeout_seconds=40), models=models(default={})).when(model_fails(retry_after=30))
    story.when(seconds_pass(29)).then_nothing().when(seconds_pass(1)).then("model.requested")
    story.when(seconds_pass(10)).then("step.interrupted")


def test_fallbacks_are_tried_by_health_and_then_by_priority():
    pool = models(default={"fallback": ["low", "high", "sick"]}, low={}, high={"priority": 1}, sick={"priority": 9})
    pool["sick"].health = "degraded"
    story = given(agent(), models=pool).when(*[model_fails(retryable=False)] * 4)
    assert asked(story) == ["default", "high", "low", "sick"]
    assert story.all("model.requested")[1].instead_of == "default"
    assert "Tried before it: default (model_service); high" in story.view.error.message


def test_a_model_is_passed_over_while_its_breaker_is_open_or_if_it_asks_for_a_long_wait():
    pool = models(default={"fallback": ["spare"]}, spare={})
    assert asked(given(agent(), models=pool).when(model_fails(retry_after=3600))) == ["default", "spare"]
    pool["default"].breaker = "open"
    assert asked(given(agent(), models=pool)) == ["spare"]


def test_a_refusal_is_not_taken_to_another_model():
    story = given(agent(), models=models(default={"fallback": ["spare"]}, spare={}))
    story.when(model_fails(False, "model_refusal")).then(*FAILS)


def test_a_call_that_was_lost_is_made_again_at_once_but_not_for_ever():
    story = given(agent()).when(*[model_fails(code="model_lost")] * 20).then("model.failed", "model.requested")
    story.when(model_fails(code="model_lost")).then(*FAILS)


def test_a_model_is_picked_by_name_tier_or_ability():
    pool = models(default={"abilities": ["tools"]}, small={"tier": "cheap", "abilities": ["tools", "vision"]})
    picked = {each: asked(given(agent(model=each), models=pool))[0] for each in ("cheap", "haiku", "vision", "opus")}
    assert picked == {"cheap": "small", "haiku": "small", "vision": "small", "opus": "default"}


def test_a_model_that_lacks_what_the_agent_needs_is_not_asked():
    pool = models(default={"abilities": ["json"]})
    assert given(agent(), models=pool).view.error.code == "model_unable"
    assert given(agent(tools=[]), models=pool).when(model_says("Hi")).view.output == "Hi"


def test_a_fallback_that_cannot_hold_the_input_is_passed_over():
    pool = models(default={"fallback": ["tiny", "big"]}, tiny={"context_window": 1000}, big={})
    assert asked(given(agent(), input="word " * 2000, models=pool).when(model_fails(False))) == ["default", "big"]


def test_one_models_too_long_does_not_narrow_another_nor_a_stray_one_itself():
    pool = models(default={"fallback": ["small"], "context_window": 200_000}, small={})
    turns = [each for n in range(8) for each in (model_calls(("look", {"n": n})), returns("look", "word " * 400))]
    for before in ([model_fails(False)], []):
        story = given(agent(compression={"method": "extractive"}), models=pool).when(*turns[:8], *before)
        assert len(story.when(model_fails(False, "model_context_length"), *turns).all("context.compressed")) == 1
