import json
import subprocess

import pytest

from tests.deploy.programs import REPOSITORY, output, program
from tests.deploy.real.charting import CHART, EXTERNAL, SHOP, render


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
        ("defaults.env.ROUNDEL_SIGNING_KEY=a", "ROUNDEL_SIGNING_KEY"),
        ("publicUrl=roundel.example.com", "/publicUrl"),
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


def test_a_pod_gets_only_the_keys_of_a_secret_that_it_reads():
    """One Secret holds the admin key and NATS's credentials here."""
    postgres = {"existingSecret": "access", "tls": {"existingSecret": "authority"}}
    pod = render(EXTERNAL | {"postgres": postgres})["Deployment", "shop-roundel-tools"]["spec"]["template"]["spec"]
    secrets = {each["name"]: each["secret"] for each in pod["volumes"] if "secret" in each}
    files = {f"/secrets/{name}/{it['path']}": it["key"] for name, each in secrets.items() for it in each["items"]}
    assert sorted(files.values()) == ["ca.crt", "ca.crt", "tls.crt", "tls.key", "user.creds"]
    assert set(files) == {it["value"] for it in pod["containers"][0]["env"] if "/secrets/" in it.get("value", "")}


def test_a_pod_takes_labels_and_keeps_those_that_select_it():
    own = {"azure.workload.identity/use": "true", "app.kubernetes.io/name": "other"}
    spec = render({"services": {"memory": {"podLabels": own}}})["Deployment", "shop-roundel-memory"]["spec"]
    assert spec["template"]["metadata"]["labels"] == own | spec["selector"]["matchLabels"] | {
        "roundel/service": "memory"
    }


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


def test_keys_and_the_public_address_reach_their_services():
    values = {
        "encryptionKeys": {"existingSecret": "keys"},
        "signingKey": {"existingSecret": "keys"},
        "ingress": {"enabled": True, "host": "a.example", "tlsSecret": "web", "paths": ["/v1/hooks", "/mcp"]},
    }
    objects = render(values | SHOP)
    variables = {
        name[13:]: {it["name"]: it for it in each["spec"]["template"]["spec"]["containers"][0]["env"]}
        for (kind, name), each in objects.items()
        if kind == "Deployment"
    }
    assert [name for name, each in variables.items() if "ROUNDEL_SIGNING_KEY" in each] == ["gateway"]
    assert {each["ROUNDEL_ENCRYPTION_KEYS"]["valueFrom"]["secretKeyRef"]["key"] for each in variables.values()} == {
        "encryption-keys"
    }
    assert variables["review"]["ROUNDEL_PUBLIC_URL"]["value"] == "https://a.example"
    (rule,) = objects["Ingress", "shop-roundel-gateway"]["spec"]["rules"]
    assert [each["path"] for each in rule["http"]["paths"]] == ["/v1/hooks", "/mcp"]


def test_with_keda_each_pool_scales_by_its_own_queue_and_has_no_other_autoscaler():
    values = {
        "keda": {"prometheus": "http://prometheus:9090", "authentication": "token"},
        "defaults": {"autoscaling": {"enabled": True}},
        "pools": {"Back_Office": {"autoscaling": {"callsPerWorker": 5}}},
    }
    objects = render(values, "--namespace=agents")
    scaled = {name: each["spec"] for (kind, name), each in objects.items() if kind == "ScaledObject"}
    assert [each["scaleTargetRef"]["name"][13:] for each in scaled.values()] == ["tools", "tools-back-office"]
    assert {name for kind, name in objects if kind == "HorizontalPodAutoscaler"}.isdisjoint(scaled)
    queues = [each["triggers"][0] for each in scaled.values()]
    assert [(it["metadata"]["query"], it["metadata"]["threshold"], it["authenticationRef"]) for it in queues] == [
        ('max(roundel_queue_calls{namespace="agents", pool="default"})', "70", {"name": "token"}),
        ('max(roundel_queue_calls{namespace="agents", pool="Back_Office"})', "5", {"name": "token"}),
    ]
