from tests.core.story import agent, asks, decided, given, is_lost, returns, team

FILE = {"plugin": "notes", "action": "file", "args": {"n": 1}}


def test_an_action_is_a_step_whose_output_goes_into_later_packets():
    story = given(team(FILE, {"tool": "look"})).then("run.started", "step.started", "step.started", "plugin.requested")
    story.when(returns("notes.file", {"id": 7, "token": "abc"}))
    story.then("plugin.completed", "step.succeeded", "step.started", "tool.requested")
    assert (story.view.steps[1].path, story.view.steps[1].kind) == ("team/file", "plugin")
    assert story.view.handoffs[-1].packet.plugin_outputs == {"file": '{"id":7,"token":"***"}'}


def test_an_action_is_approved_and_doubted_as_any_write_is():
    story = given(team(FILE)).when(asks("notes.file"), decided("approve")).then("review.decided", "plugin.requested")
    story.when(is_lost("notes.file")).then("review.requested")
    story.when(decided("reject")).then("review.decided", "plugin.failed", "step.failed", "step.failed", "run.failed")


def test_a_plan_can_call_an_action_and_an_agent_cannot():
    given(team(strategy="pipeline", tools=["notes.*"]), input={"steps": [FILE]}).when(returns("notes.file"))
    story = given(team({"agent": "agent"}, FILE), agent())
    assert "notes.file" not in [tool.name for tool in story.prompt.tools]
