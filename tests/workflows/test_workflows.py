"""Python workflows in the running product."""

import pytest

from roundel import ApiError
from roundel_testing.replay import Project
from tests.support.deployment import agent, team
from tests.support.waiting import until
from tests.workflows.conftest import FILES, decide, did


def replays(roundel, run):
    replayed = Project(roundel.project).replay(roundel.client.runs.get(run.id).export())
    assert replayed.same, replayed.difference


def has_status(roundel, run, status):
    return until(lambda: (now := roundel.client.runs.get(run.id)).status == status and now, 60, status)


def line_of(mark):
    lines = FILES["workflows/flows.py"].splitlines()
    return next(f"workflows/flows.py:{nth}" for nth, line in enumerate(lines, 1) if line.endswith(f"HERE {mark}"))


def test_a_workflow_gathers_judges_asks_pays_and_waits(roundel):
    run = roundel.run("dispute", {"id": "c1", "amount": "10.50"})
    (review,) = roundel.pending(run)
    assert (review.message, review.context["output"]) == ("Refund ${this}?", {"refund": True, "cents": 70})
    with pytest.raises(ApiError):
        roundel.client.reviews.decide(review.id, "modify", value={"cents": "many"})
    roundel.client.reviews.decide(review.id, "modify", value={"refund": True, "cents": 5})
    has_status(roundel, run, "sleeping")
    roundel.client.signals.send("settled", {"refund": False, "cents": 0}, key="c1")
    assert (run.result(), roundel.ledger(run, "refund")[0]["arguments"]["cents"]) == ({"refund": False, "cents": 0}, 5)
    replays(roundel, run)


def test_a_wrong_input_is_refused_before_anything_runs(roundel):
    refused = roundel.http.post("/v1/runs", json={"target": "dispute", "input": {"amount": 1}})
    assert (refused.status_code, "'id' is a required" in refused.text) == (422, True)
    with pytest.raises(ApiError, match="Its keys are: id, amount"):
        roundel.client.runs.start("dispute", "c1")
    assert roundel.run(team({"workflow": "dispute", "input": 7})).error.code == "invalid_input"


def test_a_rebuilt_workflow_has_the_same_time_chance_and_results_and_drops_its_old_coroutine_unheard(roundel):
    run, cleaning, random = roundel.run("outer", {"a": 1}), roundel.run("cleans_up"), roundel.run("random_outside")
    roundel.write({"workflows/other.py": "from roundel import workflow\n@workflow\nasync def other(ctx): return 1\n"})
    until(lambda: "other" in [each.name for each in roundel.client.definitions.list()])
    assert (roundel.run("other").output, did(roundel, cleaning)) == (1, [])
    fork = run.fork(run.seq).wait(60)
    outputs = [decide(roundel, each, "approve").output for each in (run, fork)]
    assert (outputs[0]["sum"], outputs[0]["echoed"], outputs[1]) == (4, outputs[0]["chance"], outputs[0])
    assert did(roundel, decide(roundel, cleaning, "approve")) == ["refund finally"]
    held = decide(roundel, random, "approve")
    assert (held.status, held.paused_for.code, len(did(roundel, random))) == ("paused", "workflow_changed", 1)
    assert line_of("random") in held.paused_for.message
    replays(roundel, run)
    replays(roundel, fork)


def test_two_calls_that_the_code_spells_out_both_run_and_a_fork_makes_neither_again(roundel):
    run = roundel.run("twice")
    fork = run.fork(1).wait(60)
    assert (did(roundel, run), fork.status, did(roundel, fork)) == (["refund same"] * 2, "succeeded", [])


@pytest.mark.parametrize(
    "how", ["named", "suppressed", "tested", "beside", "swallowed", "gathered", "finally", "given-up"]
)
def test_only_code_that_names_a_rejection_writes_after_it(roundel, how):
    run = roundel.client.runs.start("past_a_no", how)
    if how != "given-up":
        roundel.client.reviews.decide(roundel.pending(run)[0].id, "reject")
    if how == "beside":
        roundel.client.signals.send("go", run=run.id)
    ended, may = roundel.ended(run), how in ("named", "suppressed", "tested", "beside")
    assert (len(did(roundel, run)), ended.error and ended.error.code) == (
        (1, None) if may else (0, "review_not_passed")
    )


def test_an_edit_is_not_offered_where_the_code_would_drop_it(roundel):
    assert "modify" not in roundel.run("ignores_edits").reviews[0].options


@pytest.mark.parametrize("how", ["bug", "loop", "unawaited", "io", "stuck", "unknown"])
def test_a_mistake_pauses_its_run_names_its_line_and_makes_no_write(roundel, how):
    run = roundel.client.runs.start("mistaken", how)
    assert roundel.run("add", 1).output == 2
    held = has_status(roundel, run, "paused")
    assert (held.paused_for.code, line_of(how) in held.paused_for.message) == ("workflow_bug", True), held.paused_for
    assert did(roundel, run) == [f"post {how}"]
    run.cancel()
    assert (roundel.ended(run).status, did(roundel, run)) == ("cancelled", [f"post {how}", f"unpost {how}"])


def test_changed_code_pauses_a_run_until_it_fits_again_and_replay_says_so_first(roundel):
    def deploy(version, first):
        body = f"    {first}\n    await ctx.review('Go?')\n    return await ctx.call('echo', value={version})\n"
        head = f"from roundel import workflow\n@workflow(description='{version}')\nasync def changing(ctx):\n"
        roundel.write({"workflows/changing.py": head + body})
        until(lambda: f"{version}" in [it.definition.description for it in roundel.client.definitions.list()])

    deploy(1, "await ctx.call('refund', order='a', cents=1)")
    run = roundel.run("changing")
    deploy(2, "await ctx.call('refund', order='a', cents=2)")
    told = roundel.cli("replay", "--open")
    assert (told.returncode, f"{run.id}: differs" in told.stdout) == (1, True), told.stderr
    held = decide(roundel, run, "approve")
    assert (held.paused_for.code, "workflows/changing.py:4" in held.paused_for.message) == ("workflow_changed", True)
    deploy(3, "await ctx.call('refund', order='a', cents=2 if ctx.patched('more') else 1)")
    assert (roundel.ended(run).output, len(did(roundel, run))) == (3, 1)
    new = roundel.run("changing")
    assert roundel.ledger(new)[0]["arguments"]["cents"] == 2
    replays(roundel, run)
    replays(roundel, new)


def test_waits_timeouts_and_task_groups_work(roundel):
    run = roundel.client.runs.start("races")
    roundel.client.signals.send("go", "first", run=run.id)
    assert (run.result(), len(roundel.events(run, "timer.cancelled"))) == ("first", 2)
    replays(roundel, run)


def test_a_retry_of_a_workflow_keeps_its_finished_steps(roundel):
    run = roundel.ended(roundel.client.runs.start(team({"workflow": "shaky", "retries": 1})))
    assert (run.status, did(roundel, run), len(run.retries)) == ("succeeded", ["refund once"], 1)


def test_a_paused_workflow_begins_nothing(roundel):
    run = roundel.run("cleans_up")
    run.pause()
    assert (decide(roundel, run, "approve").status, did(roundel, run)) == ("paused", [])
    run.resume()
    assert did(roundel, roundel.ended(run)) == ["refund finally"]


def test_a_forks_model_and_todays_definitions_reach_the_agents_that_the_code_runs(roundel):
    def answers(run):
        return [it["data"]["model"] for it in roundel.events(run.wait(60), "model.completed")]

    run = roundel.run("delegates", "delegate")
    line = FILES["workflows/flows.py"].splitlines().index("    return [await ctx.run(name), await ctx.run(name)]") + 1
    assert [step.source for step in run.steps] == [None, *[f"workflows/flows.py:{line}"] * 2]
    between = roundel.events(run, "model.completed")[0]["seq"]
    assert (answers(run.fork(1, model="other")), answers(run.fork(between, model="other"))) == (
        ["other"] * 2,
        ["other"],
    )
    roundel.client.definitions.apply([agent("other", "", name="delegate")])
    fork = run.fork(between, latest=True)
    assert (answers(run.fork(between)), answers(fork)) == (["default"], ["other"])
    roundel.client.definitions.apply([agent("default", "", name="delegate", prompt="Do it.")])
    again = fork.fork(2, latest=True)
    assert answers(again) == ["default"]
    for each in (again, run.fork(1, latest=True).wait(60), run.fork(1, model="other").wait(60)):
        replays(roundel, each)


def test_concurrent_calls_each_get_the_large_value_that_they_share(roundel):
    run = roundel.run("fans_out", "large " * 5000)
    assert run.output == [True] * 3
