import pytest

from roundel.strategies import Task
from roundel_core.strategies import STRATEGIES
from tests.core.story import agent, asks, decided, fails, given, model_says, returns, seconds_pass, team
from tests.core.troupe import play


def look(id, **keys):
    return {"tool": "look", "id": id, **keys}


def arguments(story):
    return story.all("tool.requested")[-1].arguments


def test_in_a_sequence_each_agent_sees_the_input_and_the_earlier_outputs():
    story = given(team(look("found"), {"agent": "agent"}), agent(), input="Sum up").when(returns("found", [1, 2]))
    assert story.prompt.messages[0].text == "Sum up\n\nOutput of the step 'found':\n[1,2]"
    assert story.when(model_says("3")).view.output == "3"


def test_a_sequence_stops_at_a_failure_and_names_its_step():
    story = given(team(look("a"), look("b"))).when(fails("a"))
    assert (story.view.status, story.view.error.step, len(story.view.steps)) == ("failed", "team/a", 2)


@pytest.mark.parametrize(("own", "teams"), [("continue", None), (None, "continue")])
def test_a_sequence_goes_on_if_it_is_told_to(own, teams):
    story = given(team(look("a", on_error=own), look("b"), on_error=teams)).when(fails("a"), returns("b", 2))
    assert story.view.output == 2


def test_parallel_members_start_together_and_one_failure_stops_no_other():
    story = given(team(look("a"), look("b"), strategy="parallel")).when(fails("a"))
    assert story.view.status == "running"
    story.when(returns("b"))
    assert [step.status for step in story.view.steps] == ["failed", "failed", "succeeded"]


def test_parallel_outputs_are_in_the_members_order_whoever_finished_first():
    story = given(team(look("a"), look("b"), strategy="parallel")).when(returns("b", 2), returns("a", 1))
    assert list(story.view.output.items()) == [("a", 1), ("b", 2)]


def test_members_that_share_a_name_get_ids_of_their_own():
    story = given(team({"tool": "look"}, {"tool": "look"}, look("look-2"), strategy="parallel"))
    assert [step.id for step in story.view.steps] == ["team", "look", "look-3", "look-2"]


def test_a_key_reused_with_other_input_fails_the_team():
    def careless(team, task):
        team.run(team.members[0], Task("one"), reason="first")
        return team.run(team.members[0], Task("two"), reason="second")

    story = play(team({"agent": "a"}, strategy="own"), parts={"a": "done"}, strategy=careless)
    assert "used for two different steps" in story.view.error.message


def test_a_run_keeps_the_version_of_its_strategy(monkeypatch):
    story = given(team(look("a"), look("b")))
    monkeypatch.setitem(STRATEGIES["sequential"], 2, lambda team, task: 1 / 0)
    assert story.when(returns("a"), returns("b")).view.status == "succeeded"


def test_a_whole_reference_keeps_its_type_and_one_in_text_becomes_text():
    args = {"whole": "${steps.a.output.items[0]}", "text": "n=${input.n} ${steps.a.output.items}", "not": "$${input}"}
    story = given(team(look("a"), look("b", args=args)), input={"n": 7}).when(returns("a", {"items": [True]}))
    assert arguments(story) == {"whole": True, "text": "n=7 [true]", "not": "${input}"}


def test_what_a_reference_inserts_is_never_read_again():
    story = given(team(look("a"), look("b", args={"x": "<${steps.a.output}>"})), input="secret")
    assert arguments(story.when(returns("a", "${input}"))) == {"x": "<${input}>"}


def test_a_reference_is_looked_up_in_the_nearest_scope():
    members = [look("a"), look("c", args={"near": "${steps.a.output}", "far": "${steps.b.output}", "in": "${input}"})]
    story = given(team(look("a"), look("b"), {"strategy": "sequential", "input": "inner", "members": members}))
    story.when(returns("a", "outer a"), returns("b", "outer b"), returns("a", "inner a"))
    assert arguments(story) == {"near": "inner a", "far": "outer b", "in": "inner"}


def test_a_reference_to_nothing_fails_its_step_and_rejects_the_handoff():
    story = given(team({"tool": "pay", "args": {"to": "${input.account}"}}), input={})
    assert (story.view.error.code, story.view.handoffs[0].status) == ("bad_reference", "rejected")
    assert not story.all("tool.requested")


def test_a_handoff_goes_through_the_states_of_its_member():
    story = given(team(look("a"), {"tool": "upsert", "retries": 1})).when(returns("a", {"password": "hunter2"}))
    story.when(fails("upsert"), seconds_pass(1), asks("upsert"), decided("approve"), returns("upsert"))
    handoff = story.view.handoffs[1]
    assert (handoff.source, handoff.target, handoff.packet.summary) == (
        "team/a",
        "team/upsert",
        'a: {"password":"***"}',
    )
    states = "created accepted running retry_requested running blocked running completed"
    assert [each.status for each in handoff.history] == states.split()


def test_every_attempt_of_a_tool_member_has_the_same_idempotency_key():
    story = given(team({"tool": "pay", "retries": 1}))
    first = story.run.steps["team/pay"].calls[0]
    second = story.when(fails("pay"), seconds_pass(1)).run.steps["team/pay"].calls[0]
    assert first.effect == first.key == second.key != second.effect


def test_retries_back_off():
    story = given(team(look("a", retries=3))).when(*[fails("a"), seconds_pass(60)] * 3, fails("a"))
    assert [(retry.due - retry.at).total_seconds() for retry in story.view.retries] == [1, 2, 4]
    assert story.view.status == "failed"


def test_a_retried_team_does_again_only_what_failed():
    story = given(team({"tool": "pay"}, look("a"), retries=1)).when(returns("pay"), fails("a"), seconds_pass(1))
    assert story.when(returns("a")).view.status == "succeeded"
    assert [request.tool for request in story.all("tool.requested")] == ["pay", "look", "look"]


def test_a_retried_team_does_not_change_what_a_person_has_approved():
    members = [look("a", on_error="continue"), {"review": "Pay ${steps.a.output}?"}, look("b")]
    story = given(team(*members, {"tool": "pay", "args": {"to": "${steps.a.output}"}}, retries=1))
    story.when(fails("a"), decided("approve"), fails("b"), seconds_pass(1), returns("b"))
    assert (story.view.reviews[0].message, arguments(story)) == ("Pay null?", {"to": None})


@pytest.mark.parametrize(("own", "status"), [(None, "failed"), ("continue", "running")])
def test_a_team_goes_past_a_rejected_review_only_if_the_review_itself_says_so(own, status):
    story = given(team({"review": "Pay?", "on_error": own}, {"tool": "pay"}, on_error="continue"))
    assert story.when(decided("reject")).view.status == status


def test_a_teams_retries_never_repeat_a_write_that_raised():
    assert given(team({"tool": "pay"}, retries=3)).when(fails("pay")).view.status == "failed"


def test_a_reference_that_the_input_lacks_says_what_to_do():
    error = given(team({"review": "Read ${input.path}?"}), input="some text").view.error
    assert error.message.endswith("has no 'path'. Give JSON that has it as the input, or mend the reference.")


def test_a_named_team_runs_as_a_member():
    story = given(team({"team": "inner", "id": "x"}), team(look("a"), name="inner")).when(returns("a", 5))
    assert ([step.path for step in story.view.steps], story.view.output) == (["team", "team/x", "team/x/a"], 5)


def test_fan_outs_inside_each_other_share_what_may_be_open_at_once():
    inner = {"strategy": "sequential", "members": [look("item", for_each=list(range(6)))], "for_each": [1, 2, 3]}
    assert len(given(team(inner), max_fan_out=6).all("tool.requested")) == 6
