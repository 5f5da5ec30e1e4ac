import pytest

from tests.core.story import agent, fails, given, model_calls, model_fails, model_says, returns, seconds_pass


def texts(story):
    return [message.text for message in story.prompt.messages]


def test_an_answer_without_calls_ends_the_run():
    story = given(agent(), input="Hi").then("run.started", "step.started", "model.requested")
    story.when(model_says("Hello")).then("model.completed", "step.succeeded", "run.succeeded")
    assert story.view.output == "Hello"


def test_an_outcome_and_the_next_request_go_together():
    story = given(agent()).when(model_calls("look")).then("model.completed", "tool.requested")
    story.when(returns("look")).then("tool.completed", "model.requested")


def test_a_repeated_answer_changes_nothing():
    given(agent()).when(model_calls("look"), model_calls("look")).then_nothing()
    given(agent()).when(model_calls("look"), returns("look"), returns("look")).then_nothing()


def test_reads_run_together_and_a_write_waits_for_them():
    story = given(agent()).when(model_calls("look", "look", "pay", "look"))
    assert [request.arguments["n"] for request in story.all("tool.requested")] == [0, 1]


def test_calls_after_a_write_wait_for_it():
    story = given(agent()).when(model_calls("pay", "look")).then("model.completed", "tool.requested")
    story.when(returns("pay")).then("tool.completed", "tool.requested")


def test_ten_reads_run_at_once():
    assert len(given(agent()).when(model_calls(*["look"] * 25)).all("tool.requested")) == 10


def test_results_enter_the_conversation_in_the_order_of_their_calls():
    story = given(agent(), input="Go").when(model_calls("look", "nope"), returns("look", {"a": 1}))
    assert texts(story)[:3] == ["Go", "", '{"a":1}']
    assert texts(story)[3].startswith("Error: There is no tool 'nope'")


def test_a_tool_that_the_agent_was_not_given_never_reaches_a_worker():
    story = given(team_with_pay(), agent(tools="look")).when(model_calls("pay"))
    story.then("model.completed", "tool.failed", "model.requested")


def team_with_pay():
    return {"name": "team", "strategy": "sequential", "members": [{"agent": "agent"}, {"tool": "pay"}]}


def test_a_failed_call_is_told_to_the_model_and_the_loop_goes_on():
    story = given(agent()).when(model_calls("look"), fails("look")).then("tool.failed", "model.requested")
    assert texts(story)[-1] == "Error: no"


def test_an_agent_that_never_answers_fails_by_name():
    story = given(agent(max_iterations=2)).when(*[model_calls("look"), returns("look")] * 2)
    assert (story.view.error.code, story.view.error.step) == ("max_iterations", "agent")


def test_a_retried_agent_keeps_its_conversation_and_so_repeats_no_write():
    story = given(agent(retries=1)).when(model_calls("pay"), returns("pay", "paid"), model_fails())
    story.then("model.failed", "retry.scheduled").when(seconds_pass(0.5)).then_nothing()
    story.when(seconds_pass(0.5)).then("step.started", "model.requested")
    assert texts(story)[-1] == "paid"
    story.when(model_fails()).then("model.failed", "step.failed", "run.failed")


def test_what_cannot_succeed_is_not_retried():
    given(agent(retries=3)).when(model_fails(retryable=False)).then("model.failed", "step.failed", "run.failed")


def test_a_run_that_reaches_its_limit_of_events_fails_by_name():
    story = given(agent(), max_events=8).when(model_calls("look"), returns("look"), model_calls("look"))
    assert story.view.error.code == "too_many_events"


def test_the_system_prompt_is_built_once_from_its_parts():
    story = given(
        agent(prompt="Help.", style="Brief.", boundaries=["No refunds", "No promises"], tool_guidance="Look.")
    )
    first = story.prompt
    assert (
        first.system
        == "Help.\n\n## Style\nBrief.\n\n## Boundaries\n- No refunds\n- No promises\n\n## Using tools\nLook."
    )
    story.when(model_calls("look"), returns("look"))
    assert (story.prompt.system, story.prompt.tools, story.prompt.messages[:1]) == (
        first.system,
        first.tools,
        first.messages,
    )


def test_an_input_may_hold_images():
    url = "data:image/png;base64,AAAA"
    message = given(agent(), input=["What is this?", {"type": "image", "url": url}]).prompt.messages[0]
    assert (message.text, message.images) == ("What is this?", (url,))
    assert given(agent(), input=[{"type": "image", "url": "file:///etc/passwd"}]).prompt.messages[0].images == ()


SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def test_an_answer_that_misses_its_schema_is_sent_back_with_the_reason():
    story = given(agent(output_schema=SCHEMA)).when(model_says('{"n": "one"}'))
    story.then("model.completed", "reminder.issued", "model.requested")
    assert "n: 'one' is not of type 'integer'" in texts(story)[-1]
    assert story.when(model_says('Here:\n```json\n{"n": 1}\n```')).view.output == {"n": 1}


def test_after_two_more_tries_at_the_schema_the_agent_fails_by_name():
    story = given(agent(output_schema=SCHEMA)).when(model_says("one"), model_says("two"))
    assert story.view.status == "running"
    assert story.when(model_says("three")).view.error.code == "invalid_output"
    assert given(agent(output_schema=SCHEMA, schema_retries=0)).when(model_says("one")).view.status == "failed"


@pytest.mark.parametrize("schema", [{"$ref": "#"}, {"$ref": "#/nowhere"}, {"pattern": "^(a|aa)+$"}])
def test_a_schema_that_cannot_be_applied_passes_nothing_and_does_not_hang(schema):
    story = given(agent(output_schema=schema)).when(model_says('"' + "a" * 80 + '!"'))
    assert "could not be checked" in texts(story)[-1]
