import pytest

from roundel_contracts.conversation import AssistantMessage, Opaque, Usage, UserMessage
from roundel_core.agent.conversation import History
from tests.core.story import (
    agent,
    asks,
    cancelled,
    decided,
    given,
    model_calls,
    model_fails,
    model_says,
    model_stops,
    models,
    open_effects,
    paused,
    resumed,
    returns,
    seconds_pass,
    team,
)

PRICED = models(default={"price": {"input": 0, "output": 400}, "max_output_tokens": 1000})
"""A call can cost $0.40."""
OPEN_ENDED = models(default={"price": {"input": 0, "output": 10}, "context_window": 1_000_000})


def limit_of(story):
    return story.prompt.settings.max_output_tokens


def cut_off(story):
    usage = Usage(output_tokens=limit_of(story), cost_usd=limit_of(story) * 10 / 1e6)
    return model_fails(False, "model_output_limit", usage=usage)


def crowd(size, **keys):
    return team(*({"agent": "agent", "id": f"a{n}"} for n in range(size)), strategy="parallel", **keys), agent()


def calling(story):
    return [step.key for _, step, _ in open_effects(story.run, "model", "tool").values()]


def test_calls_wait_for_reservations_to_settle_and_go_in_turn():
    story = given(*crowd(4), budget={"usd": 1}, models=PRICED)
    assert (calling(story), len(story.all("budget.held"))) == (["a0", "a1"], 2)
    assert calling(story.when(model_says(step="a0", cost_usd=0.1))) == ["a1", "a2"]
    assert calling(story.when(model_says(step="a1", cost_usd=0.4))) == ["a2"]
    assert calling(story.when(model_says(step="a2", cost_usd=0.1))) == ["a3"]


def test_a_call_that_could_pass_the_limit_is_not_made_and_the_run_fails_by_name():
    story = given(agent(retries=3), budget={"usd": 0.5}, models=PRICED)
    error = story.when(model_calls("look", cost_usd=0.2), returns("look")).view.error
    assert error.code == "budget_exceeded"
    assert error.message.startswith("The run has used $0.2 of its budget of $0.5, and its next call could take $0.4.")


def test_a_call_that_broke_off_costs_all_that_it_reserved():
    story = given(agent(), budget={"usd": 0.7}, models=PRICED)
    story.when(model_fails(code="model_lost", usage=Usage(cost_usd=0.01, estimated=True)))
    assert story.view.error.code == "budget_exceeded"


def test_an_unpriced_model_is_refused_under_a_budget_in_usd():
    assert given(agent(), budget={"usd": 1}).view.error.code == "model_unpriced"


def test_under_a_budget_of_tokens_every_request_limits_its_answer():
    limits = [limit_of(given(agent(), budget={"tokens": tokens})) for tokens in (10**6, 20_000, 3000)]
    assert limits[0] == 16_384 > limits[1] > 10_000 > 3000 > limits[2] > 500
    assert given(agent(), budget={"tokens": 800}).view.error.code == "budget_exceeded"


def test_an_answer_that_a_chosen_limit_cut_off_is_asked_for_again_up_to_the_models_own():
    story = given(agent(), budget={"usd": 50}, models=OPEN_ENDED)
    assert [limit_of(story), limit_of(story.when(cut_off(story)))] == [32_768, 131_072]
    assert story.when(cut_off(story)).view.error.code == "model_output_limit"


def test_an_answer_that_the_budget_cut_off_fails_by_the_budgets_name_or_asks_for_more():
    story = given(agent(), budget={"usd": 0.1}, models=OPEN_ENDED)
    assert (limit_of(story), story.when(cut_off(story)).view.error.code) == (7500, "budget_exceeded")
    story = given(agent(), budget={"usd": 0.1, "on_limit": "ask"}, models=OPEN_ENDED)
    assert limit_of(story.when(cut_off(story), decided("approve"))) > 12_000


def test_a_limit_that_the_model_is_given_in_the_configuration_is_final():
    story = given(agent(), budget={"usd": 50}, models=PRICED)
    assert story.when(cut_off(story)).view.error.code == "model_output_limit"


def test_a_server_that_refuses_a_chosen_limit_is_asked_once_with_a_low_one():
    story = given(agent(), budget={"usd": 50}, models=OPEN_ENDED).when(model_fails(False, "model_request"))
    assert limit_of(story) == 4096
    assert story.when(cut_off(story)).view.error.code == "model_output_limit"


def test_a_prompt_that_is_too_long_for_the_low_limit_too_is_compressed():
    story = given(agent(), budget={"usd": 50}, models=OPEN_ENDED).when(
        model_calls("look"), returns("look", "x " * 9000)
    )
    story.when(model_fails(False, "model_request"), model_fails(False, "model_context_length"))
    assert (story.view.status, len(story.all("context.compressed"))) == ("running", 1)


def test_a_rewrite_that_is_refused_is_tried_once_with_a_low_limit():
    story = given(agent(memory={"pattern": "multi_query"}), input="Refunds?", budget={"usd": 50}, models=OPEN_ENDED)
    assert limit_of(story.when(model_fails(False, "model_request"))) == 4096
    story.when(model_fails(False, "model_request")).then("model.failed", "memory.requested")


def test_a_pdf_whose_pages_are_not_known_reserves_the_window_until_it_is_counted():
    linked = {"type": "file", "url": "https://example.com/a.pdf"}
    story = given(agent(), input=linked, budget={"usd": 50}, models=OPEN_ENDED)
    story.when(model_calls("look", input_tokens=9000), returns("look"))
    assert [each.reserved.tokens >= 1_000_000 for each in story.all("model.requested")] == [True, False]


def test_a_query_is_reworded_with_room_to_think():
    rewording = agent(memory={"pattern": "multi_query"})
    stories = [given(rewording, input="Refunds?", budget=budget, models=OPEN_ENDED) for budget in (None, {"usd": 50})]
    assert [(story.prompt.purpose, limit_of(story)) for story in stories] == [("rewrite", None), ("rewrite", 32_768)]


def test_a_first_try_leaves_some_of_the_budget_to_other_calls():
    assert calling(given(*crowd(2), budget={"usd": 0.3}, models=OPEN_ENDED)) == ["a0", "a1"]


def test_a_budget_never_sets_a_limit_within_the_thinking_that_is_asked_for():
    thinking = models(default={"options": {"thinking": {"type": "enabled", "budget_tokens": 20_000}}})
    assert limit_of(given(agent(), budget={"tokens": 24_000}, models=thinking)) > 20_000


def test_steps_count_model_calls_and_each_tool_call_once():
    story = given(agent(), budget={"steps": 3}).when(model_calls("pay", "look", "look"), asks("pay"))
    assert story.view.error.code == "budget_exceeded"
    story = given(agent(), budget={"steps": 3}).when(
        model_calls("pay"), asks("pay"), decided("approve"), returns("pay")
    )
    assert story.when(model_says("Paid.")).view.output == "Paid."


def test_a_member_that_outspends_its_own_budget_fails_alone():
    members = {"agent": "agent", "id": "a", "budget": {"steps": 1}, "on_error": "continue"}, {"agent": "agent"}
    story = given(team(*members), agent()).when(model_calls("look"), model_says("Done."))
    assert [step.status for step in story.view.steps] == ["succeeded", "failed", "succeeded"]


def test_seconds_count_work_and_not_waiting_or_pauses():
    story = given(agent(), budget={"seconds": 10}).when(seconds_pass(4), model_calls("pay"), asks("pay"))
    story.when(seconds_pass(1000), paused, decided("approve"), seconds_pass(1000), resumed, returns("pay"))
    assert (story.run.wake_at - story.now).total_seconds() == 6
    assert story.when(seconds_pass(6), model_stops()).view.error.code == "budget_exceeded"


def test_one_top_up_is_asked_for_however_many_wait_and_approval_gives_the_same_again():
    story = given(*crowd(3), budget={"steps": 1, "on_limit": "ask"}).when(model_says(step="a0"))
    (review,) = story.view.reviews
    assert (story.view.status, review.kind, review.context["top_up"]) == ("waiting", "budget", {"steps": 1})
    assert [step.status for step in story.view.steps[2:]] == ["waiting", "waiting"]
    assert calling(story.when(decided("approve"))) == ["a1"]
    assert calling(story.when(decided("modify", value={"steps": 5}))) == ["a1", "a2"]


def test_a_top_up_that_is_refused_fails_the_run_and_one_that_is_moot_is_withdrawn():
    def asking():
        return given(agent(), budget={"usd": 0.1, "on_limit": "ask"}, models=PRICED)

    assert asking().when(decided("reject")).view.error.code == "budget_exceeded"
    assert asking().when(cancelled).view.reviews[0].status == "withdrawn"
    asking().when(decided("approve")).then("review.decided", "model.requested")


def test_a_held_step_that_stops_for_a_person_does_not_hold_up_those_behind_it():
    members = [{"agent": "agent", "id": id} for id in ("a0", "a1", "a2")]
    members[1] |= {"timeout_seconds": 1, "breakpoints": True}
    story = given(team(*members, strategy="parallel"), agent(), budget={"usd": 0.5}, models=PRICED)
    assert calling(story.when(seconds_pass(1), model_says(step="a0"))) == ["a2"]


def test_reasoning_from_a_threads_earlier_runs_is_reserved_for():
    thought = AssistantMessage(text="Hi", opaque=Opaque(provider="test", model=None, data="x" * 9000))
    story = given(agent(), budget={"tokens": 50_000}, history=History((UserMessage(text="Hi"), thought)))
    assert story.all("model.requested")[0].reserved.tokens > 9000 + 4096


def test_the_limit_on_an_answer_leaves_room_for_the_prompt():
    story = given(
        agent(tools=[]), input="word " * 5000, budget={"tokens": 10**6}, models=models(default={"context_window": 8000})
    )
    assert story.all("model.requested")[0].tokens + story.prompt.settings.max_output_tokens <= 8000


def test_options_cannot_lift_the_limit_that_is_reserved_for():
    with pytest.raises(ValueError, match="Take max_tokens out"):
        models(default={"options": {"max_tokens": 60_000}})
