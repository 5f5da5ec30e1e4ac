from tests.core.story import (
    agent,
    cancelled,
    given,
    memory_fails,
    memory_gives,
    message,
    model_calls,
    model_fails,
    model_says,
    returns,
    seconds_pass,
    team,
)


def texts(story):
    return [each.text for each in story.prompt.messages]


def test_an_agent_is_told_what_memory_holds_before_its_first_call():
    story = given(agent(memory=True), input="How long do refunds take?")
    story.then("run.started", "step.started", "memory.requested")
    story.when(memory_gives("Five days.")).then("memory.completed", "model.requested")
    assert texts(story)[1].endswith("[document: guide.md, Refunds]\nFive days.")
    story.when(memory_gives("Late.")).then_nothing()


def test_a_steering_message_is_looked_up_too_and_nothing_is_said_twice():
    story = given(agent(memory=True), input="Refunds?").when(memory_gives("Five days."), model_calls("look"))
    story.when(message("And abroad?"), returns("look")).then("tool.completed", "message.delivered", "memory.requested")
    assert story.last[-1].data.query == "And abroad?"
    story.when(memory_gives("Five days.", "Ten abroad."))
    assert "Ten abroad." in texts(story)[-1] and "Five days." not in texts(story)[-1]


def test_a_failed_look_up_fails_the_step_and_a_retry_looks_again():
    story = given(agent(memory=True, retries=1), input="?").when(memory_fails).then("memory.failed", "retry.scheduled")
    story.when(seconds_pass(2)).then("step.started", "memory.requested")
    story.when(memory_fails).then("memory.failed", "step.failed", "run.failed")


def test_an_agent_that_can_do_without_is_told_of_the_failure():
    story = given(agent(memory={"required": False}), input="?").when(memory_fails)
    assert "could not be searched" in texts(story)[-1]


def test_a_cancel_does_not_wait_for_memory():
    story = given(agent(memory=True), input="?").when(cancelled)
    story.then("step.interrupted", "memory.failed", "step.cancelled", "run.cancelled")


def test_the_model_rewords_a_query_in_a_recorded_call_that_the_conversation_does_not_keep():
    story = given(agent(memory={"pattern": "multi_query"}), input="Refunds?")
    assert story.prompt.purpose == "rewrite"
    story.when(model_says("1. money back\n2. returns\n3. more")).then("model.completed", "memory.requested")
    assert story.last[-1].data.rewrites == ("money back", "returns")
    assert texts(story.when(memory_gives())) == ["Refunds?"]


def test_a_look_up_goes_ahead_if_no_rewording_comes():
    given(agent(memory={"pattern": "multi_query"}), input="?").when(model_fails()).then(
        "model.failed", "memory.requested"
    )


def test_any_researcher_gets_a_snapshot_and_later_packets_carry_what_it_found():
    roles = {"researcher": {"tool": "look"}}
    story = given(team(strategy="pipeline", roles=roles, tools=["pay"]), input={"steps": [{"tool": "pay"}]})
    assert story.last[-1].data.snapshot.startswith("snp_")
    story.when(memory_gives("Ada owns billing.", kind="graph"), returns("look"))
    assert story.view.handoffs[-1].packet.graph == ("guide.md: Ada owns billing.",)
