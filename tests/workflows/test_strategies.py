"""Users' strategies run in the default pool's workers."""

import pytest

from tests.support.deployment import call, script, team
from tests.support.waiting import until

SECRET = "hunter2-of-the-bank"
STRATEGIES = """
import os, sys, time
from decimal import Decimal
from shop.prices import Price
from roundel.strategies import Result, Task, strategy

@strategy
def priced(team, task):
    price = Price(net=Decimal(str(task.input)))
    first = team.run(team.members[0], Task(price), key="model").output
    return Result([first, team.run(team.members[0], task).output, team.options["fee"]])

@strategy
def telling(team, task):
    secret = os.environ["BANK_KEY"]
    print(secret)
    team.run(team.members[0], Task(secret).told(secret), reason=secret)
    if task.input == "raise":
        raise ValueError("x" * 990 + secret)
    return Result({secret: secret})

@strategy
def stuck(team, task):
    time.sleep(600)

@strategy
def kinds(team, task):
    return Result([type(each).__name__ for each in (team.settings, *team.context.definitions.values())])

@strategy
def faulty(team, task):
    while task.input == "spin":
        pass
    if task.input == "sleep":
        time.sleep(600)
    if task.input == "exit":
        sys.exit(3)
    return Result(object() if task.input == "object" else "well")
"""
FILES = {
    "strategies/mine.py": STRATEGIES,
    "shop/prices.py": "import decimal, pydantic\nclass Price(pydantic.BaseModel):\n net: decimal.Decimal",
}
ECHO = call("echo", value="${input}")


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    environment = {"ROUNDEL_STRATEGY_SECONDS": "2.5", "BANK_KEY": SECRET}
    configuration = {"secrets": ["BANK_KEY"], "models": {"default": script("Done.")}}
    return deploy_for_module("dev", configuration=configuration, files=FILES, environment=environment)


def test_a_strategy_imports_the_projects_package_and_keeps_digits(roundel):
    roundel.client.definitions.apply([team(ECHO, name="pricing", strategy="priced", options={"fee": 1})])
    body, headers = '{"target": "pricing", "input": 2.000000000000000075}', {"content-type": "application/json"}
    id = roundel.http.post("/v1/runs", content=body, headers=headers).json()["id"]
    answer = roundel.http.get(f"/v1/runs/{id}?wait=30").text.replace("\t", "")
    assert '"output":[{"net":"2.000000000000000075"},2.000000000000000075,1]' in answer


def test_a_strategy_inside_a_workflow_sees_each_definition_as_what_it_is(roundel):
    inner = {"strategy": "kinds", "members": [{"skill": "brief"}]}
    skill = {"kind": "skill", "name": "brief", "prompt": "Be brief."}
    roundel.client.definitions.apply([skill, {"kind": "workflow", "name": "outer", "steps": [inner]}])
    assert set(roundel.run("outer").output) >= {"Skill", "Workflow"}


@pytest.mark.parametrize(("how", "status"), [("return", "succeeded"), ("raise", "failed")])
def test_no_secret_reaches_the_log_through_a_strategy(roundel, how, status):
    run = roundel.run(team(ECHO, strategy="telling"), how)
    assert (run.status, run.steps[1].status, SECRET[:7] in str(roundel.events(run))) == (status, "succeeded", False)


def test_a_strategy_that_hangs_or_exits_fails_only_its_own_team(roundel):
    says = {"spin": "over 2.5 s", "sleep": "over 2.5 s", "exit": "SystemExit", "object": "Unable to serialize"}
    runs = {how: roundel.client.runs.start(team(ECHO, strategy="faulty"), how) for how in says}
    assert roundel.run(team(ECHO, strategy="faulty")).output == "well"
    for how, run in runs.items():
        error = roundel.ended(run).error
        assert (error.code, says[how] in error.message) == ("strategy_failed", True), error


@pytest.mark.long
def test_a_strategy_that_never_returns_keeps_no_process(roundel):
    runs = [roundel.client.runs.start(team(ECHO, strategy="stuck")) for _ in range(20)]
    assert all("over 2.5 s" in roundel.ended(run).error.message for run in runs)
    assert len(roundel.processes[0].descendants()) < 12
    assert roundel.run(team(ECHO, strategy="faulty")).output == "well"


@pytest.mark.long
def test_a_run_starts_while_the_tools_service_is_away_and_the_orchestrator_imports_nothing(deploy):
    marking = "import os\nopen(os.path.join(os.environ['LEDGER'], f'imported-{os.getpid()}'), 'w').close()\n"
    files = FILES | {"strategies/marking.py": marking}
    roundel = deploy("gateway", "orchestrator", "tools", "review", files=files)
    until(lambda: "faulty" in [each.name for each in roundel.client.strategies()])
    (tools,) = roundel.of("tools")
    (mark,) = roundel.folder.rglob("imported-*")
    assert int(mark.name.removeprefix("imported-")) in tools.descendants()
    tools.kill()
    run = roundel.client.runs.start(team(ECHO, strategy="faulty"))
    roundel.start("tools")
    assert run.result(60) == "well"
