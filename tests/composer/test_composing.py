"""Templates, plans and learning, on one deployment whose model answers by rules."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from roundel import Agent, ApiError, AsyncClient, Client, Team
from roundel_composer.projection import TABLES
from roundel_composer.task_analysis import analyze_task
from roundel_composer.team_selection import select_team
from roundel_composer.templates import template_set_of
from roundel_contracts.configuration import Configuration
from roundel_core.validation import check_all
from roundel_project.contexts import validation_context
from tests.composer.tasks import TASKS
from tests.support.deployment import KEY, ROUNDEL, call, clean_environment, team
from tests.support.refusals import refused
from tests.support.terminal import Terminal

SECRET = "sk-a-secret-of-the-project"
PLAN = {
    "complexity": "moderate",
    "domain": "security",
    "templates": ["security_auditor", "code_reviewer"],
    "strategy": "debate",
    "confidence": 0.95,
    "reasons": ["Two views are wanted."],
}
BY_THE_MODEL = {
    "sound": PLAN,
    "stranger": PLAN | {"templates": ["wizard"]},
    "unfit": PLAN | {"templates": ["test_generator", "test_validator"], "strategy": "parallel"},
    "garbled": "Let me think.",
}
SUM = {"tool_calls": [{"name": "calculator", "arguments": {"expression": "6 * 7"}}]}


def on(cue, replies=None, **reply):
    return {"when": {"first.text": {"$regex": cue}} | ({} if replies is None else {"replies": replies}), **reply}


RULES = [
    *(on(f"^{cue}:", text=json.dumps(plan)) for cue, plan in BY_THE_MODEL.items()),
    on("cue-write", 0, tool_calls=[{"name": "write_file", "arguments": {"path": "x", "content": "x"}}]),
    on("cue-unsure", text="Perhaps.\nConfidence: 0.2"),
    on("cue-loop", **SUM),
    on("cue-slow", text="Late.", delay_seconds=30),
    {"text": "Done.\nConfidence: 0.9"},
]
MODEL = {"provider": "rules", "rules": RULES, "price": {"input": 1, "output": 4}, "concurrency": 100}


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    configuration = {"models": {"default": MODEL, "best": MODEL | {"tier": "premium"}}, "secrets": ["SHOP_KEY"]}
    return deploy_for_module("dev", configuration=configuration, environment={"SHOP_KEY": SECRET})


@pytest.fixture
def client(roundel):
    """A client in a workspace of its own, which has learnt nothing."""
    workspace = secrets.token_hex(4)
    roundel.http.post("/v1/workspaces", json={"id": workspace})
    return Client(roundel.url, KEY, workspace)


def refusal(act, *arguments, **keys):
    with pytest.raises(ApiError) as raised:
        act(*arguments, **keys)
    return raised.value


def history(client, strategy, successes, failures, task_type="architecture"):
    """Runs of an agent and a calculator, which fails where it is to."""
    members = [{"agent": "generic_agent"}, call("calculator", expression="${input}")]
    metadata = {"task_type": task_type}
    inputs = ["1"] * successes + ["1 / 0"] * failures
    runs = [client.runs.start(team(*members, strategy=strategy), each, metadata=metadata) for each in inputs]
    assert [run.wait(60).status for run in runs] == ["succeeded"] * successes + ["failed"] * failures


def test_the_fourteen_templates_can_run_and_are_listed_by_capability_and_tier(client):
    found = list(client.templates.list())
    assert len(found) == 14
    assert [each.name for each in found if each.problem or not (each.role and each.tier and each.built_in)] == []
    assert [each.name for each in client.templates.list(capability="Security_Audit")] == ["security_auditor"]
    assert {each.name for each in client.templates.list(tier="cheap")} == {
        "documentation_analyst",
        "report_generator",
        "test_validator",
    }
    assert "security_auditor" in str(refusal(client.templates.get, "security_audtor"))


def test_a_template_is_held_to_its_role_tier_tools_and_gates(client):
    run = client.runs.start("security_auditor", "cue-write").wait(60)
    events = list(run.events())
    asked = next(each for each in events if each.type == "model.requested")
    assert asked.data["model"] == "best"
    assert run.prompt(asked.seq)["system"].startswith("Your role: Security auditor")
    assert [each.data["error"]["code"] for each in events if each.type == "tool.failed"] == ["unknown_tool"]
    assert run.status == "succeeded"
    assert client.runs.start("security_auditor", "cue-unsure").wait(60).error.code == "gate_failed"
    assert client.runs.start("synthesizer", "cue-loop").wait(60).error.code == "max_iterations"


@pytest.mark.parametrize(
    ("limit", "cue", "code"),
    [({"budget": {"steps": 3}}, "cue-loop", "budget_exceeded"), ({"timeout_seconds": 0.2}, "cue-slow", "timeout")],
)
def test_a_template_is_held_to_its_limits(client, limit, cue, code):
    client.templates.register(Agent("clerk", capabilities="sums", tools="calculator", **limit))
    assert client.runs.start("clerk", cue).wait(60).error.code == code


def test_your_own_template_is_preferred_until_it_is_removed(client, roundel):
    def chosen():
        return client.plans.create("Find vulnerabilities", rules=True).templates

    assert refusal(client.templates.register, Agent("plain")).problem.errors[0].field == "capabilities"
    assert refusal(client.templates.remove, "security_auditor").code == "template_built_in"
    client.templates.register(Agent("our_auditor", "Audit.", capabilities=["security_audit"], model="best"))
    assert (chosen(), client.templates.get("our_auditor").tier) == (("our_auditor",), "premium")
    assert refusal(roundel.client.templates.get, "our_auditor").status == 404
    client.templates.remove("our_auditor")
    assert chosen() == ("security_auditor",)


def test_every_plan_for_fifty_tasks_validates_and_starts(client, roundel):
    for task in TASKS:
        plan = client.plans.create(task, rules=True, path="absent")
        run = client.plans.accept(plan.id)
        assert run.input == {"task": task.strip(), "path": "absent"}
        assert next(step.name for step in run.steps) == plan.definition["name"]
        assert plan.reasons and plan.gates and plan.estimate.cost_usd > 0 and len(plan.recommendations) == 3


def test_a_team_is_valid_under_each_strategy_that_learning_could_choose(client):
    tools, strategies = {each.name: each for each in client.tools()}, {each.name: each for each in client.strategies()}
    seen = set()
    for configuration in (Configuration(), Configuration(models={"default": MODEL})):
        stock = template_set_of(validation_context(configuration, {}, tools, strategies), configuration.models)
        for reading in (
            analyze_task(task) for task, domain in TASKS.items() if configuration.models or domain != "general"
        ):
            cast, _ = select_team(reading, stock)
            seen.update(cast.strategies)
            for strategy in cast.strategies:
                assert check_all([cast.team(strategy, reading.domain)], stock.context)[0][1] == []
    assert len(seen) == 7


def test_a_model_composes_in_a_run_of_its_own(client):
    plan = client.plans.create(f"sound: look at it with {SECRET}", start=True)
    assert (plan.composed_by, plan.strategy, plan.decided_by) == ("model", "debate", "roundel")
    assert plan.templates == ("security_auditor", "code_reviewer")
    asking = client.runs.get(plan.composer_run)
    assert asking.usage.cost_usd > 0
    assert SECRET not in asking.input + plan.model_dump_json()
    assert client.runs.get(plan.run).result(60)["agreed"]


@pytest.mark.parametrize(("cue", "why"), [("stranger", "wizard"), ("unfit", "parallel"), ("garbled", "")])
def test_the_rules_step_in_for_a_model_whose_plan_is_invalid(client, cue, why):
    plan = client.plans.create(f"{cue}: find circular imports")
    assert (plan.composed_by, plan.templates) == ("rules", ("architecture_analyst",))
    assert "no valid plan" in plan.reasons[0] and why in plan.reasons[0]


def test_nothing_runs_unasked(client, roundel):
    plans = [
        client.plans.create("Find circular imports", rules=True),
        client.plans.create("Find circular imports", rules=True, start=True, review=True),
        client.plans.create("the latest release", rules=True, start=True),
    ]
    assert [(plan.status, plan.needs_person) for plan in plans] == [("proposed", it) for it in (False, True, True)]
    client.plans.reject(plans[0].id)
    assert refusal(client.plans.accept, plans[0].id).code == "plan_decided"
    assert refusal(roundel.client.plans.accept, plans[1].id).status == 404
    assert [plan.id for plan in client.plans.list(status="proposed")] == [plans[2].id, plans[1].id]
    assert list(client.runs.list()) == []
    assert client.plans.create("Find circular imports", rules=True, start=True, min_confidence=1).run is None
    assert refusal(client.plans.create, " ? ").status == 422
    viewer = roundel.http_as(roundel.key("viewer")["key"])
    assert viewer.post(f"/v1/plans/{plans[1].id}/accept").status_code == 403


def test_an_edit_is_validated_and_only_what_was_seen_is_accepted(client):
    plan = client.plans.create("the latest release", rules=True)
    assert "wizard" in str(refusal(client.plans.edit, plan.id, team({"agent": "wizard"})))
    assert "is a team" in str(refusal(client.plans.edit, plan.id, Agent("alone")))
    assert client.plans.get(plan.id) == plan
    edited = client.plans.edit(plan.id, team(call("calculator", expression="6 * 7"), strategy="parallel"))
    assert (edited.strategy, edited.templates, edited.estimate.cost_usd) == ("parallel", (), 0)
    assert refusal(client.plans.accept, plan.id, digest=plan.digest).code == "stale_digest"
    assert client.plans.accept(plan.id, digest=edited.digest).result(60) == {"calculator": 42}
    assert refusal(client.plans.edit, plan.id, plan.definition).code == "plan_decided"


def test_a_repeated_request_gives_the_same_plan_and_run(client):
    first, again = (client.plans.create("sound: go", start=True, idempotency_key="k") for _ in range(2))
    assert first == again
    assert len(list(client.runs.list())) == 2
    assert refusal(client.plans.create, "Another", idempotency_key="k").code == "idempotency_key_reused"


def test_the_composer_follows_a_clear_history_and_not_a_lucky_run(client):
    def plan(task="Find circular imports"):
        return client.plans.create(task, rules=True)

    assert (plan().strategy, plan().estimate.basis) == ("sequential", "guess")
    history(client, "sequential", 2, 6)
    history(client, "parallel", 1, 0)
    assert plan().strategy == "sequential"
    history(client, "parallel", 7, 0)
    swayed = plan()
    assert swayed.strategy == swayed.recommendations[0].strategy == "parallel"
    assert "parallel succeeded in 8 of 8 architecture runs, and sequential succeeded in 2 of 8" in swayed.reasons[-1]
    assert swayed.estimate.basis == "history" and 0 < swayed.estimate.cost_usd < 0.01
    assert plan("Find vulnerabilities").strategy == "sequential"


def test_a_cancel_and_a_lone_agent_teach_nothing(client):
    asking = team({"review": "Go on?"})
    assert client.runs.start(asking).wait(60).cancel().wait(60).status == "cancelled"
    aborted = client.runs.start(asking).wait(60)
    client.reviews.decide(aborted.reviews[0].id, "abort")
    list(aborted.events())
    client.runs.start("generic_agent", '{"strategies": 1}', metadata={"strategies": 1}).result(60)
    assert [each.runs for each in client.plans.recommend()] == [0, 0, 0]
    assert len(list(client.plans.recommend(limit=2))) == 2
    assert list(client.saved_teams.search()) == []


def test_waiting_for_a_person_is_not_counted_as_work(client):
    run = client.runs.start(team({"review": "Go on?"})).wait(60)
    client.reviews.decide(run.reviews[0].id, "approve")
    times = {event.type: event.time for event in run.events()}
    waited, took = times["review.decided"] - times["review.requested"], times["run.succeeded"] - times["run.started"]
    learnt = next(client.plans.recommend(agents=False, team_size=1))
    assert waited and learnt.seconds == pytest.approx((took - waited).total_seconds(), abs=0.001)


def test_a_team_that_worked_is_found_and_runs_again_as_it_was(client):
    client.definitions.apply([Agent("scribe", "Write.", description="Drafts invoices.")])
    gates = [
        {"metric": "confidence", "min": 0.5},
        {"name": "high", "metric": "confidence", "min": 1, "required": False},
    ]
    pair = Team("billing", "sequential", [{"agent": "scribe", "gates": gates}])
    client.runs.start(team(call("calculator", expression="1 / 0"))).wait(60)
    for input in ("cue-unsure", "An order"):
        client.runs.start(pair, input).wait(60)
    client.definitions.delete("scribe")
    [saved] = client.saved_teams.search()
    assert (saved.name, saved.uses, saved.success_rate, saved.quality) == ("billing", 2, 0.5, 0.7)
    assert list(client.saved_teams.search("an INVOICE & | ! ( \x00")) == [saved]
    assert list(client.saved_teams.search("weather")) == list(client.saved_teams.search(min_success_rate=0.6)) == []
    assert client.saved_teams.run(saved.id, "Another").result(60).startswith("Done")
    assert [each.uses for each in client.saved_teams.search()] == [3]


def test_a_rebuild_gives_the_same_rows(client, roundel):
    def rows():
        list(client.plans.list())
        return [sorted(map(repr, roundel.sql(f"SELECT * FROM roundel.{table}"))) for table in TABLES["composer"]]

    history(client, "parallel", 2, 1)
    client.plans.reject(client.plans.create("Lint it", rules=True).id)
    for row in roundel.sql("SELECT id, workspace FROM roundel.runs WHERE status = 'running'"):
        Client(roundel.url, KEY, row["workspace"]).runs.get(row["id"]).wait(60)
    before = rows()
    emptied = ", ".join(f"{table} AS (DELETE FROM roundel.{table})" for table in TABLES["composer"])
    roundel.sql(f"WITH {emptied} UPDATE roundel.cursors SET position = 0 WHERE name = 'composer'")
    client.runs.start("generic_agent", "Move the log on.").result(60)
    assert all(before) and rows() == before


async def test_erasing_a_run_clears_its_team_and_its_plan(roundel):
    async with AsyncClient(roundel.url, KEY) as client:
        plan = await client.plans.create("Tell a story", rules=True)
        run = await client.plans.accept(plan.id)
        await run.result(60)
        assert [each.run async for each in client.saved_teams.search("general_team")] == [run.id]
        assert (await run.erase()).status == "done"
        assert roundel.http.get(f"/v1/plans/{plan.id}").status_code == 404
        logged = roundel.http.get("/v1/events?type=plan.*").json()["items"]
        assert {event["data"] for event in logged if event["stream"] == plan.id} == {None}
        assert [each async for each in client.saved_teams.search("general_team")] == []


def saved_pair(client):
    members = [Agent("scribe", "Write."), Agent("checker", "Check.")]
    client.runs.start(Team("billing", "sequential", members), "An order").result(60)
    [saved] = client.saved_teams.search()
    return saved


def test_the_id_of_a_saved_team_is_a_target_in_its_own_workspace(client, roundel):
    saved = saved_pair(client)
    client.definitions.apply([Agent("scribe", "Scribble.")])
    run = client.runs.start(saved.id, "Another", metadata={"order": 7}).wait(60)
    assert (run.status, run.metadata["saved_team"], run.metadata["order"]) == ("succeeded", saved.id, 7)
    assert next(run.events()).data["definitions"]["scribe"]["prompt"] == "Write."
    assert client.saved_teams.get(saved.id).uses == 2
    assert client.schedules.create("yearly", saved.id, cron="0 0 29 2 *").target == saved.id
    with refused(404, "saved_team_not_found"):
        roundel.client.runs.start(saved.id)


def test_a_saved_team_is_stored_under_a_name_and_replaces_nothing(client):
    saved = saved_pair(client)
    client.definitions.apply([Agent("scribe", "Scribble."), Agent("billing", "Bill.")])
    for use in (lambda: client.definitions.get(saved.id), lambda: client.runs.start(team({"team": saved.id}))):
        with pytest.raises(ApiError, match=f"roundel teams store {saved.id} NAME"):
            use()
    for taken in (None, "checker", "release_review"):
        with refused(409, "definition_exists"):
            client.saved_teams.store(saved.id, taken)

    stored = [[(it.name, it.changed) for it in client.saved_teams.store(saved.id, "invoicing")] for _ in range(2)]
    assert stored == [[("invoicing", True), ("checker", True)], [("invoicing", False)]]
    assert client.definitions.get("scribe").definition.prompt == "Scribble."
    client.runs.get(saved.run).erase()
    assert client.definitions.get("invoicing").kind == "team"
    for target in ("invoicing", team({"team": "invoicing"})):
        assert client.runs.start(target, "Another").result(60).startswith("Done")


@pytest.mark.long
def test_a_saved_workflow_is_run_and_stored_on_the_command_line(roundel):
    roundel.client.workspaces.create("relaying")
    client, cli = Client(roundel.url, KEY, "relaying"), partial(roundel.cli, workspace="relaying")
    client.runs.start({"name": "relay", "steps": [call("echo", value="${input}")]}, "one").result(60)
    [saved] = client.saved_teams.search()
    assert cli("run", saved.id, "two").stdout == "two\n"
    assert cli("teams", "store", saved.id).stdout.split()[2:] == ["relay", "1", "stored"]
    assert cli("run", "relay", "three").stdout == "three\n"
    assert client.saved_teams.get(saved.id).uses == 3


def test_without_a_terminal_an_unsure_plan_does_not_run(roundel):
    done = roundel.cli("run", "--auto", "the latest release", "--json", input="accept\n")
    plan = json.loads(done.stdout)
    assert (done.returncode, plan["status"], plan["run"]) == (1, "proposed", None)
    assert f"roundel plans accept {plan['id']}" in done.stderr


@pytest.mark.long
def test_on_a_terminal_a_person_edits_a_plan_and_accepts_it(roundel):
    editor = "sed -i s/generic_agent/synthesizer/"
    environment = clean_environment(ROUNDEL_URL=roundel.url, ROUNDEL_API_KEY=KEY, VISUAL=editor)
    with Terminal([*ROUNDEL, "run", "--auto", "the latest release"], env=environment) as terminal:
        terminal.expect("later?").type("").expect("later?").type("e").expect("agent: synthesizer")
        terminal.expect("later?").type("a").expect("Done.")
        assert terminal.process.wait(60) == 0


@pytest.mark.long
def test_a_plan_is_accepted_once_by_two_replicas(deploy):
    roundel = deploy("orchestrator", "orchestrator", "tools", "gateway", configuration={"models": {"default": MODEL}})
    verbs = ["accept"] * 7 + ["reject"]
    for nth in range(10):
        plan = roundel.client.plans.create("Tell a story", rules=True)
        paths = [f"/v1/plans/{plan.id}/{verb}" for verb in (verbs if nth % 2 else verbs[::-1])]
        with ThreadPoolExecutor(8) as pool:
            answers = [each.json() for each in pool.map(roundel.http.post, paths)]
        after = roundel.client.plans.get(plan.id)
        assert {each["run"] for each in answers if "run" in each} == {after.run}
        assert len(roundel.sql("SELECT FROM roundel.events WHERE stream = $1", plan.id)) == 2
        runs = [run.id for run in roundel.client.runs.list() if run.metadata["plan"] == plan.id]
        assert runs == ([after.run] if after.status == "accepted" else [])


@pytest.mark.long
def test_with_no_model_analyzers_do_the_work_or_the_task_is_refused(deploy):
    source = "import subprocess\n\nsubprocess.run(input(), shell=True)\n"
    client = deploy("dev", files={"src/shop/cart.py": source}).client
    audit = client.runs.get(client.plans.create("Audit src/shop for vulnerabilities", start=True).run).wait(90)
    assert audit.error.code == "gate_failed"
    assert (audit.output["findings"][0]["file"], audit.output["findings"][0]["line"]) == ("cart.py", 3)
    writing = client.plans.create("Write unit tests", start=True)
    assert writing.run is None and "needs a model" in writing.reasons[1]
    for task, domain in TASKS.items():
        if domain == "general":
            assert refusal(client.plans.create, task).code == "model_needed"
        else:
            assert client.plans.accept(client.plans.create(task, path="absent").id).steps


def test_a_fork_teaches_the_learner_nothing(roundel):
    def runs_counted():
        roundel.http.get("/v1/saved-teams")
        return roundel.sql("SELECT coalesce(sum(runs), 0) FROM roundel.strategy_outcomes")[0][0]

    before, run = runs_counted(), roundel.run({"strategy": "sequential", "members": [{"tool": "echo"}]})
    assert (run.fork(1).wait(60).status, runs_counted()) == ("succeeded", before + 1)
