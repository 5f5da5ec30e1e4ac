import pytest

from roundel_contracts.problems import Refused
from roundel_core.kernel import inputs
from tests.core.story import (
    agent,
    cancelled,
    given,
    message,
    model_calls,
    model_fails,
    model_says,
    model_stops,
    models,
    paused,
    resumed,
    returns,
    seconds_pass,
    team,
)


def statuses(story):
    return {each.id: each.status for each in story.view.messages}


def refusal(story, input):
    with pytest.raises(Refused) as refused:
        story.when(input)
    return refused.value.code


def test_messages_follow_the_open_results_by_priority_and_then_by_arrival():
    story = given(agent()).when(model_calls("look"), message("a"), message("b", priority=9), message("c"), message("a"))
    story.then_nothing().when(returns("look"))
    assert [each.text for each in story.prompt.messages[2:]] == ["ok", "b", "a", "c"]


def test_a_message_that_arrives_during_the_final_answer_is_answered():
    story = given(agent()).when(message("a"), model_says("Done."))
    story.then("model.completed", "message.delivered", "model.requested")
    assert story.when(model_says("And that.")).view.output == "And that."


def test_a_message_that_no_agent_can_read_is_refused_before_the_run_ends():
    story = given(agent(max_iterations=1)).when(message("a"), model_says("Done."))
    story.then("model.completed", "step.succeeded", "message.refused", "run.succeeded")
    assert refusal(story, message("b")) == "run_ended"
    assert statuses(given(agent()).when(message("a"), cancelled, model_stops())) == {"a": "refused"}


def test_a_message_for_a_step_waits_for_it_and_goes_to_no_other():
    story = given(team({"agent": "agent", "id": "one"}, {"agent": "agent", "id": "two"}), agent())
    story.when(message("a", step="team/two"), message("typo", step="team/too"), model_says("1"))
    assert story.prompt.messages[-1].text == "a"
    assert refusal(story, message("b", step="team/one")) == "step_ended"
    assert refusal(story, message("b", step="two")) == "invalid_request"
    assert statuses(story.when(model_says("2"))) == {"a": "delivered", "typo": "refused"}


def test_a_message_can_be_withdrawn_until_it_is_delivered_if_it_is_cancellable():
    story = given(agent()).when(message("a"), message("b", cancellable=False), inputs.Withdraw("a", "ada"))
    assert refusal(story, inputs.Withdraw("b", "ada")) == "message_not_cancellable"
    assert statuses(story.when(model_says("Done."))) == {"a": "withdrawn", "b": "delivered"}
    assert refusal(story, inputs.Withdraw("b", "ada")) == "message_delivered"


def test_only_so_many_messages_wait():
    assert refusal(given(agent()).when(*map(message, map(str, range(100)))), message("more")) == "too_many_messages"


def test_a_pause_lets_open_calls_end_and_begins_no_more():
    story = given(agent()).when(paused)
    assert story.view.status == "running"
    assert story.when(model_calls("pay")).then("model.completed").view.status == "paused"
    story.when(paused).then_nothing().when(resumed).then("run.resumed", "tool.requested")


def test_a_paused_run_sets_no_timer_for_a_retry_and_can_be_cancelled():
    story = given(agent(), models=models(default={})).when(model_fails(), paused, seconds_pass(5)).then_nothing()
    assert story.run.wake_at is None
    assert story.when(cancelled).view.status == "cancelled"


def test_a_queued_run_does_nothing_until_it_is_begun_and_can_be_cancelled():
    story = given(agent(), history=None).then("run.started")
    assert story.when(seconds_pass(1), message("a")).view.status == "queued"
    story.when(inputs.Begin()).then("step.started", "message.delivered", "model.requested")
    story.when(inputs.Begin()).then_nothing()
    given(agent(), history=None).when(message("a"), cancelled).then("message.refused", "run.cancelled")
