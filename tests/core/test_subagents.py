from roundel_contracts.tool_calls import Allowed
from roundel_core.kernel import inputs
from tests.core.story import (
    agent,
    asks,
    cancelled,
    decided,
    given,
    is_allowed,
    model_calls,
    model_fails,
    model_says,
    model_stops,
    models,
    paused,
    resumed,
    returns,
    seconds_pass,
)


def task(name="helper", prompt="Help"):
    return "task", {"agent": name, "prompt": prompt}


def all_allowed(story):
    while open_now := [seq for seq, (kind, _, call) in story.run.effects.items() if kind == "tool" and call.in_run]:
        story.when(inputs.Answered(open_now[0], Allowed()))
    return story


def delegating(count=1, boss=None, helper=None, **circumstances):
    story = given(agent("boss", **boss or {}), agent("helper", **helper or {}), input="Private", **circumstances)
    return all_allowed(story.when(model_calls(*[task()] * count)))


def states(story):
    return [each.status for each in story.view.subagents]


def test_a_sub_agent_has_its_own_conversation_and_its_answer_is_the_calls_result():
    story = delegating(helper={"description": "Helps out"})
    assert [message.text for message in story.prompt.messages] == ["Help"]
    story.when(model_says("Helped"))
    assert (story.prompt.messages[-1].text, states(story)) == ("Helped", ["completed"])
    assert "- helper: Helps out" in next(tool.description for tool in story.prompt.tools if tool.name == "task")
    assert [(each.source, each.target, each.status) for each in story.view.handoffs] == [
        ("boss", "boss/helper-1", "completed")
    ]


def test_a_sub_agent_has_no_tool_that_its_parent_lacks():
    story = delegating(boss={"tools": "task, look"}, helper={"tools": "look, pay"})
    assert [tool.name for tool in story.prompt.tools] == ["look"]
    story.when(model_calls("pay")).then("model.completed", "tool.failed", "model.requested")


def test_a_sub_agent_may_inherit_its_parents_model():
    story = delegating(boss={"model": "big"}, helper={"model": "inherit"}, models=models(default={}, big={}))
    assert story.prompt.model == "big"


def test_ten_run_at_once_and_the_failure_of_one_leaves_the_others_alone():
    story = delegating(12)
    assert sorted(states(story)) == ["pending"] * 2 + ["running"] * 10
    all_allowed(story.when(model_fails(False, step="helper-1")))
    assert sorted(states(story)) == ["failed", "pending"] + ["running"] * 10


def test_all_that_were_allowed_in_a_pause_begin_after_it():
    story = all_allowed(given(agent("boss"), agent("helper")).when(model_calls(task(), task(), task()), paused))
    assert states(story.when(resumed)) == ["running"] * 3


def test_its_300_seconds_leave_out_the_wait_for_a_person():
    story = delegating().when(seconds_pass(200), model_calls("pay"), asks("pay"))
    assert story.view.status == "waiting"
    story.when(seconds_pass(86400), decided("approve"), returns("pay"), seconds_pass(99)).then_nothing()
    assert states(story.when(seconds_pass(1), model_stops())) == ["timeout"]
    assert '- pay {"n":0}: completed\n\nError: The sub-agent helper failed' in story.prompt.messages[-1].text


def test_the_runtime_counts_depth_and_knows_who_may_be_started():
    story = given(agent("boss", agents="boss"), agent("helper"))
    for _ in range(4):
        all_allowed(story.when(model_calls(task("boss"))))
    all_allowed(story.when(model_calls(task("helper"))))
    assert [each.error.code for each in story.all("tool.failed")] == ["too_deep", "unknown_agent"]
    assert states(story) == ["running"] * 3


def test_cancel_reaches_sub_agents_and_waits_for_their_writes():
    story = delegating().when(model_calls("pay"), cancelled).then("step.interrupted").when(returns("pay"))
    assert (story.view.status, states(story)) == ("cancelled", ["cancelled"])


def test_a_question_waits_for_a_person_whose_answer_is_its_result():
    def asking():
        return given(agent()).when(model_calls(("ask_human", {"question": "Which?"})), is_allowed("ask_human"))

    assert [(review.kind, review.message) for review in asking().view.reviews] == [("question", "Which?")]
    assert asking().view.status == "waiting"
    assert asking().when(decided("modify", value="Red")).prompt.messages[-1].text == "Red"
    assert asking().when(decided("approve", feedback="Blue")).prompt.messages[-1].text == "Blue"
    assert asking().when(decided("reject")).prompt.messages[-1].is_error
    assert asking().when(cancelled).view.reviews[0].status == "withdrawn"


def test_its_parent_sees_an_excerpt_of_a_large_answer():
    story = delegating().when(model_says("x" * 60_000))
    assert story.prompt.messages[-1].text.endswith("x\n[Cut: these are the first 50000 of 60000 characters.]")


def test_an_agent_may_set_how_many_run_at_once():
    assert states(delegating(3, boss={"calls_at_once": 2})).count("running") == 2
