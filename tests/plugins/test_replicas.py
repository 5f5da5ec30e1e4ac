import pytest

from roundel import ApiError
from tests.support.deployment import SERVICES, call, team
from tests.support.plugins import do, enabled
from tests.support.waiting import until

pytestmark = pytest.mark.long

COUNT = {"plugin": "probe", "action": "count"}


def test_replicas_need_no_shared_disk_and_all_obey_at_once(deploy):
    roundel = deploy(*SERVICES, configuration={"permissions": {"tools": {"probe.*": "allow"}}})
    client = roundel.client
    assert roundel.run(team(call("echo", value=1))).output == 1 and "echo" in [tool.name for tool in client.tools()]
    assert "No plugins service" in roundel.http.get("/v1/plugins").json()["detail"]
    (first,) = roundel.start("plugins")
    enabled(client, "read_workspace")
    (second,) = roundel.start("plugins", ROUNDEL_PROJECT=str(roundel.folder))
    until(
        lambda: (
            do(client, "keys").status == "ok" and all(it.metric("roundel_plugin_processes") for it in (first, second))
        )
    )
    client.plugins.grant("probe", [])
    assert {do(client, "keys").status for _ in range(10)} == {"blocked"}
    first.kill()
    assert roundel.run(team(COUNT)).status == "succeeded"
    second.kill()
    assert roundel.run(team(COUNT)).error.code == "plugin_unavailable"


def test_what_the_orchestrator_missed_is_sent_again(deploy):
    roundel = deploy(*SERVICES, "plugins")
    enabled(roundel.client, files={"workflows/own.yaml": "steps: [{tool: echo}]"}, workflows=["own"])
    (orchestrator,) = roundel.of("orchestrator")
    orchestrator.stop()
    roundel.client.plugins.uninstall("probe")
    orchestrator.start().ready()
    until(lambda: not list(roundel.client.definitions.list()))
    with pytest.raises(ApiError, match=r"no action of an enabled plugin.*install and enable probe"):
        roundel.run(team(COUNT))


def test_processes_are_bounded_in_number_and_time(deploy):
    roundel = deploy("dev", environment={"ROUNDEL_PLUGIN_PROCESSES": "8", "ROUNDEL_PLUGIN_IDLE_SECONDS": "1"})
    enabled(roundel.client)
    run, (process,) = roundel.run(team(COUNT | {"for_each": list(range(40))})), roundel.processes
    assert [each["success"] for each in run.output] == [True] * 40
    assert process.metric("roundel_plugin_starts_total") <= 2
    until(lambda: process.metric("roundel_plugin_processes") == 0)


def test_cancelling_a_read_ends_its_process(deploy):
    roundel = deploy("dev")
    enabled(roundel.client)
    run, (process,) = roundel.client.plugins.run("probe", "misread", {"how": "hang"}, wait=1).run, roundel.processes
    until(lambda: process.metric("roundel_plugin_processes"))
    roundel.client.runs.get(run).cancel()
    until(lambda: process.metric("roundel_plugin_processes") == 0, 10)
