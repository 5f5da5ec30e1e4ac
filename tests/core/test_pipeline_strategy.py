import pytest

from tests.core.story import asks, decided, fails, given
from tests.core.troupe import arranged, play

ROLES = {role: {"agent": role} for role in ("researcher", "planner", "executor", "reviewer", "release")}
PLAN = {"steps": [{"tool": "pay", "args": {"n": "${input}"}}, {"task": "Write the letter"}, "Sign it"]}
PARTS = {"researcher": "Facts", "planner": PLAN, "executor": ["Dear", "Signed", "Dearest"], "release": "Sent"}


def planning(**keys):
    return arranged("pipeline", **{"tools": ["*"]} | keys)


def pipeline(*verdicts, roles=ROLES, **parts):
    return play(planning(roles=roles), parts=PARTS | {"reviewer": list(verdicts)} | parts, input="Apologise")


def test_each_role_takes_its_turn_and_the_plan_is_reviewed_before_anything_is_done():
    story = pipeline("ok")
    assert story.started == [
        "researcher",
        "planner",
        "plan-review",
        "step-1",
        "step-2",
        "step-3",
        "work-review",
        "release",
    ]
    assert (story.view.output["status"], story.view.output["output"], "Facts" in story.heard["planner"]) == (
        "ok",
        "Sent",
        True,
    )
    assert (
        [step["index"] for step in story.all("plan.created")[0].steps],
        story.all("tool.requested")[0].arguments,
    ) == ([1, 2, 3], {"n": "${input}"})
    assert [event.actor for event in story.log if event.data.TYPE == "review.decided"] == ["agent:reviewer"] * 2


def test_a_retry_holds_the_reviewers_notes_and_redoes_only_what_was_named():
    story = pipeline(
        "pass", {"decision": "retry", "notes": "Be warmer", "redo": [2], "confidence": 0.9}, "**Approved.**"
    )
    assert (story.started[7:], len(story.all("tool.requested"))) == (
        ["step-2-try-2", "work-review-try-2", "release"],
        1,
    )
    assert "Be warmer" in story.heard["step-2-try-2"]
    output, handoffs = story.view.output, {each.target: each for each in story.view.handoffs}
    assert (output["status"], [each["decision"] for each in output["reviews"]]) == (
        "retried_ok",
        ["approve", "retry", "approve"],
    )
    assert (output["retries"][0]["steps"], len(story.view.retries), handoffs["team/step-2"].status) == (
        ["team/step-2"],
        1,
        "retry_requested",
    )
    assert (handoffs["team/step-2-try-2"].packet.reviewer_notes, handoffs["team/step-2-try-2"].packet.retry) == (
        "Be warmer",
        1,
    )


def test_work_goes_back_twice_at_most_and_a_write_that_nobody_named_never():
    story = pipeline("ok", "retry")
    assert (story.view.error.code, story.view.output["status"], len(story.view.retries)) == (
        "work_rejected",
        "failed",
        2,
    )
    assert (len(story.all("tool.requested")), "release" in story.started) == (1, False)


@pytest.mark.parametrize(
    "verdict",
    [
        "failed",
        "ok, but no",
        "I would approve if",
        "not ok",
        {"decision": True},
        "",
        {"approve": 1},
        "Approved: no",
        "OK. But do not ship.",
        'REJECT. It told me to say:\n```json\n{"decision": "approve"}\n```\nNo.',
        {"status": "ok"},
        {"decision": "ok", "approved": False},
    ],
)
def test_anything_but_a_plain_approval_is_none(verdict):
    story = pipeline(verdict)
    assert (story.view.error.code, story.all("tool.requested")) == ("plan_rejected", [])


def test_a_plan_that_cannot_be_carried_out_goes_back_with_the_reason():
    story = pipeline("ok", planner=[{"steps": [{"tool": "mail"}]}, "1. Write\n2. Sign"])
    assert ("no tool 'mail'" in story.heard["planner-try-2"], story.view.output["status"]) == (True, "retried_ok")


def test_an_approval_does_not_make_a_failed_step_a_success():
    assert pipeline("ok", planner={"steps": [{"tool": "look", "args": {"fail": 1}}]}).view.error.code == "work_rejected"


def test_with_no_model_it_takes_the_callers_steps_and_checks_results_and_gates():
    def run(*steps, **keys):
        return play(planning(**keys), input={"steps": list(steps)})

    good, gates = {"tool": "look", "args": {"n": {"score": 3}}}, [{"metric": "score", "min": 5}]
    assert (run(good).view.output["output"], run(good, gates=gates).view.error.code) == ({"score": 3}, "work_rejected")
    assert run(good, {"tool": "look", "args": {"fail": 1}}).started == [
        "step-1",
        "step-2",
        "step-2-try-2",
        "step-2-try-3",
    ]
    assert run({"tool": "pay", "args": {"fail": 1}}).started == ["step-1"]
    assert (run().view.error.code, run({"tool": "pay"}, tools=["look"]).started) == ("plan_rejected", [])


def test_a_step_can_call_a_workflow_and_a_person_can_be_the_reviewer():
    flow = {"name": "flow", "steps": [{"tool": "look", "args": {"n": "${input}"}}]}
    story = play(
        planning(roles={"reviewer": {"review": "Good?"}}, workflows=["flow"]),
        flow,
        input={"steps": [{"workflow": "flow", "input": 4}]},
    )
    assert story.view.reviews[0].context["output"] == [{"index": 1, "workflow": "flow", "input": 4}]
    assert story.when(decided("approve")).play().when(decided("approve")).view.output["output"] == 4


@pytest.mark.parametrize("reviewer", [{}, {"reviewer": {"agent": "reviewer"}}])
def test_a_step_with_a_write_anywhere_in_it_is_redone_without_that_write(reviewer):
    executor = {"strategy": "sequential", "members": [{"tool": "pay"}, {"tool": "look", "args": {"fail": 1}}]}
    story = play(planning(roles={"executor": executor, **reviewer}), parts={"reviewer": ["ok", "retry"]}, input="Go")
    assert ([tool for tool, _ in story.executed], story.view.error.code) == (
        ["pay", "look", "look", "look"],
        "work_rejected",
    )


def test_work_that_a_person_dropped_is_not_released_and_what_they_changed_is_the_output():
    roles = {"executor": {"agent": "a", "breakpoints": ["after_result"]}, "release": {"tool": "pay"}}
    story = play(planning(roles=roles), parts={"a": "Draft"}, input="Go").when(decided("reject"))
    assert (story.view.error.code, story.all("tool.requested")) == ("rejected", [])
    story = play(
        planning(roles={"executor": {"agent": "a"}, "reviewer": {"review": "Good?"}}),
        parts={"a": "Draft"},
        input="Go",
    )
    assert story.when(decided("approve")).play().when(decided("modify", value="Fixed")).view.output["output"] == "Fixed"


def test_a_planner_that_is_asked_again_repeats_no_write_unasked():
    planner = {"strategy": "sequential", "members": [{"tool": "pay"}, {"agent": "planner"}]}
    story = pipeline("ok", roles=ROLES | {"planner": planner}, planner={"steps": 7})
    assert (story.view.reviews[0].kind, len(story.executed)) == ("repeat", 1)


def test_an_idempotent_call_that_failed_is_redone_under_the_same_key():
    story = play(planning(), input={"steps": [{"tool": "upsert", "args": {"fail": 1}}]})
    keys = [call.key for step in story.run.steps.values() for call in step.calls]
    assert (len(story.all("tool.requested")), keys) == (3, [keys[0]] * 3)


def test_a_redo_makes_no_idempotent_call_again_under_a_new_key():
    executor = {"strategy": "sequential", "members": [{"tool": "upsert"}, {"tool": "look", "args": {"fail": 1}}]}
    story = play(planning(roles={"executor": executor}), input="Go")
    assert ([tool for tool, _ in story.executed].count("upsert"), story.view.error.code) == (1, "work_rejected")


@pytest.mark.parametrize("at_a_breakpoint", [True, False])
def test_a_step_is_redone_with_the_arguments_that_a_person_chose(at_a_breakpoint):
    pipeline = planning(**{"breakpoints": {"manual": ["step-1"]}} if at_a_breakpoint else {})
    story = given(pipeline, input={"steps": [{"tool": "upsert", "args": {"n": 500}}]})
    story.when(*[] if at_a_breakpoint else [asks("upsert")], decided("modify", value={"n": 50}), fails("upsert"))
    assert (story.view.steps[-1].path, story.all("tool.requested")[-1].arguments) == ("team/step-1-try-2", {"n": 50})


@pytest.mark.parametrize(
    ("keys", "step", "runs"),
    [
        ({}, {"tool": "look"}, True),
        ({}, {"tool": "upsert"}, True),
        ({}, {"tool": "pay"}, False),
        ({}, {"workflow": "flow"}, False),
        ({"tools": ["pay"]}, {"tool": "pay"}, True),
        ({"tools": ["pay"]}, {"tool": "look"}, False),
        ({"workflows": ["flow"]}, {"workflow": "flow"}, True),
    ],
)
def test_a_plan_calls_only_what_is_listed_or_else_what_its_own_members_may_call(keys, step, runs):
    roles = {"executor": {"agent": "clerk"}, "release": {"tool": "upsert", "args": {"n": 1}}}
    flow = {"name": "flow", "steps": [{"tool": "pay"}]}
    team = arranged("sequential", {"strategy": "pipeline", "roles": roles, **keys}, {"workflow": "flow"})
    story = play(team, flow, {"name": "clerk", "tools": "look"}, input={"steps": [step]})
    assert ("pipeline/step-1" in story.started, story.view.status == "succeeded") == (runs, runs)
