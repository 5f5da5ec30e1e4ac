import pytest

from tests.deploy.real.charting import EXTERNAL, SHOP
from tests.deploy.real.kubernetes import cluster
from tests.support.waiting import until

SERVICES = {"gateway", "orchestrator", "tools", "review", "memory", "plugins"}
SANDBOXED = {"services": {"tools": {"sandbox": True}, "plugins": {"sandbox": True}}}
EVERYTHING = {
    "defaults": {
        "autoscaling": {"enabled": True},
        "egress": [{"to": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]}],
        "nodeSelector": {"disk": "fast"},
        "tolerations": [{"key": "agents", "operator": "Exists"}],
        "podAnnotations": {"team": "shop"},
    },
    "encryptionKeys": {"existingSecret": "keys"},
    "signingKey": {"existingSecret": "keys"},
    "image": {"repository": "registry.example.com/shop", "pullSecrets": ["registry"]},
    "ingress": {"enabled": True, "className": "nginx", "host": "roundel.example.com", "tlsSecret": "web"},
    "networkPolicy": {"gatewayFrom": [{"namespaceSelector": {"matchLabels": {"name": "ingress"}}}]},
}


@pytest.fixture(scope="module")
def namespace(tmp_path_factory):
    with cluster(tmp_path_factory.mktemp("kubernetes")) as make:
        yield make


def succeeds(space, verb, values):
    status, said = space.helm(verb, values)
    assert (status, "Warning" in said) == (0, False), said


def generated(space):
    return [each["data"] for each in space.all("secrets") if each["metadata"]["name"] == "shop-roundel-generated"]


def images(space):
    return {
        each["spec"]["template"]["spec"]["containers"][0]["image"] for each in space.all("deployments", "apis/apps/v1")
    }


def test_the_bundled_shape_is_admitted_and_keeps_its_passwords_through_an_upgrade_and_a_reinstall(namespace):
    space = namespace("trying")
    succeeds(space, "install", {})
    until(lambda: space.components() >= {*SERVICES, "postgres", "nats"})
    (first,) = generated(space)
    succeeds(space, "upgrade", SHOP | EVERYTHING)
    until(lambda: "tools-payments" in space.components())
    assert (space.jobs, generated(space)) == (["migrate", "migrate", "apply"], [first])
    succeeds(space, "uninstall", {})
    succeeds(space, "install", {})
    assert generated(space) == [first]


def test_the_production_shape_is_admitted_and_a_failed_migration_replaces_no_pod(namespace):
    space, values = namespace("production"), SHOP | EXTERNAL | EVERYTHING
    succeeds(space, "install", values)
    until(lambda: space.components() >= {*SERVICES, "tools-payments"})
    assert (generated(space), space.all("statefulsets", "apis/apps/v1")) == ([], [])
    kinds = {"poddisruptionbudgets": "policy/v1", "horizontalpodautoscalers": "autoscaling/v2"}
    kinds |= dict.fromkeys(("networkpolicies", "ingresses"), "networking.k8s.io/v1")
    assert [len(space.all(kind, f"apis/{group}")) for kind, group in kinds.items()] == [7, 7, 7, 1]

    later = values | {"image": {"repository": "registry.example.com/shop", "tag": "2"}}
    status, said = space.helm("upgrade", later, jobs="Failed")
    assert (status, "pre-upgrade" in said, images(space)) == (1, True, {"registry.example.com/shop:0.2.0"}), said
    succeeds(space, "upgrade", later)
    assert images(space) == {"registry.example.com/shop:2"}


def test_a_sandbox_is_refused_at_the_restricted_level_and_admitted_without_it(namespace):
    strict, open = namespace("strict"), namespace("open", "privileged")
    assert "would violate PodSecurity" in strict.helm("install", SANDBOXED)[1]
    until(
        lambda: (
            sum("violates PodSecurity" in str(each["status"]) for each in strict.all("replicasets", "apis/apps/v1"))
            == 2
        )
    )
    until(lambda: strict.components() & SERVICES == SERVICES - {"tools", "plugins"})
    succeeds(open, "install", SANDBOXED)
    until(lambda: open.components() >= SERVICES)
