import json
import subprocess
from dataclasses import replace

import pytest

from roundel import RunFailed
from tests.deploy.real import shop
from tests.deploy.real.charting import CHART, EXTERNAL, SHOP, SHOP_SECRETS, WITH_PLUGINS, Release, render
from tests.deploy.real.programs import REPOSITORY, output, program
from tests.support.deployment import call, team


@pytest.mark.parametrize("values", [{}, SHOP | EXTERNAL])
def test_helm_lint_passes(values):
    output(program("helm"), "lint", "--strict", CHART, "--values=-", input=json.dumps(values))


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("services.gatway.replicas=3", "gatway"),
        ("services.tools.replicas=many", "/services/tools/replicas"),
        ("defaults.secrets={stripe}", "/defaults/secrets"),
        ("services.gateway.sandbox=true", "/services/gateway/sandbox"),
        ("defaults.env.ROUNDEL_DRAIN_SECONDS=900", "ROUNDEL_DRAIN_SECONDS"),
        ("project.files.path=../etc", "/project/files/path"),
        ("ingress.enabled=true", "ingress.host"),
        ("nats.tls.existingSecret=ca", "nats.existingSecret"),
        ("pools.a_b.replicas=1,pools.a-b.replicas=1", "a name of its own"),
    ],
)
def test_a_wrong_value_is_named(setting, words):
    done = subprocess.run([program("helm"), "template", CHART, "--set", setting], capture_output=True, text=True)
    assert (done.returncode, words in done.stderr) == (1, True), done.stderr


def test_values_reach_only_their_own_service():
    values = {
        "drainSeconds": 600,
        "defaults": {"env": {"ROUNDEL_MAX_BODY_BYTES": 80_000_000}, "autoscaling": {"enabled": True}},
        "services": {"review": {"autoscaling": {"enabled": False}, "replicas": 0}},
        "pools": {"Back_Office": {"image": "example.com/office:1"}},
    }
    objects = render(values)
    deployments = {name[13:]: each["spec"] for (kind, name), each in objects.items() if kind == "Deployment"}
    pods = {name: each["template"]["spec"] for name, each in deployments.items()}
    assert {name: each["replicas"] for name, each in deployments.items() if "replicas" in each} == {"review": 0}
    assert {name[13:] for kind, name in objects if kind == "HorizontalPodAutoscaler"} == set(pods) - {"review"}
    assert {pod["terminationGracePeriodSeconds"] for pod in pods.values()} == {630}
    (office,) = pods["tools-back-office"]["containers"]
    assert (office["image"], office["args"][-1]) == ("example.com/office:1", "--pool=Back_Office")
    assert {"name": "ROUNDEL_MAX_BODY_BYTES", "value": "80000000"} in office["env"]
    assert [name for name, pod in pods.items() if "admin-key" in str(pod)] == ["gateway"]


def test_the_rules_and_the_dashboard_can_go_with_the_release():
    files = {
        "rules": REPOSITORY / "deploy/prometheus/rules.yml",
        "dashboard": REPOSITORY / "deploy/grafana/dashboard.json",
    }
    options = [f"--set-file=monitoring.{name}={file}" for name, file in files.items()]
    objects = render({"monitoring": {"podMonitor": True, "labels": {"release": "prometheus"}}}, *options)
    monitor, rules, dashboard = (
        objects[kind, "shop-roundel-monitoring"] for kind in ("PodMonitor", "PrometheusRule", "ConfigMap")
    )
    assert monitor["metadata"]["labels"]["release"] == rules["metadata"]["labels"]["release"] == "prometheus"
    assert rules["spec"]["groups"][0]["rules"][0]["alert"] == "RoundelServiceDown"
    assert dashboard["data"]["roundel.json"] == files["dashboard"].read_text()


def test_with_the_bundled_servers_a_run_that_needs_all_six_services_succeeds(site, embedder):
    project, files = shop.write(site.folder / "shop", embedder), site.new_folder("files")
    values = WITH_PLUGINS | {"project": SHOP["project"] | {"volume": {"persistentVolumeClaim": {"claimName": "shop"}}}}
    release = Release(site, values, SHOP_SECRETS, {"shop": project, "files": files})
    site.start_postgres(release.pod("postgres", "StatefulSet"), release.address("postgres"))
    site.start_nats(release.pod("nats", "StatefulSet"), "shop-roundel-nats")
    site.start(*map(release.pod, release.deployments()))
    site.addresses[release.address("gateway")] = site.of("gateway")[0].url.removeprefix("http://")
    assert site.run(release.pod("migrate", "Job")) == "The schema is up to date.\n"
    shop.stock(client := site.client())
    assert "desk" in site.run(release.pod("apply", "Job"))

    run = shop.until_approval(client)
    client.reviews.decide(run.reviews[0].id, "approve")
    shop.check(client, run)
    assert ([entry["tool"] for entry in shop.ledger(files)], site.errors()) == (["refund", "send_email"], [])

    # These workers have no sandbox, and nor has a plugins service with the chart's defaults.
    site.of("plugins")[0].kill()
    site.start(replace(release.pod("plugins"), sandbox=False))
    with pytest.raises(RunFailed, match="It needs user namespaces"):
        client.runs.start(team(call("shell", command="true"))).result(90)
    refused = client.plugins.run("redact", "text", {"text": "ada@example.com"})
    assert (refused.status, "It needs user namespaces" in refused.reason) == ("error", True)
