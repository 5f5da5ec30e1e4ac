"""The chart's pods, with its own servers, and then in its production shape."""

import asyncio
import subprocess

import httpx2
import nats
import pytest

from roundel import Client
from roundel_bus.credentials import Credentials
from tests.deploy.containers import shop
from tests.deploy.containers.balancer import balancing
from tests.deploy.containers.load import Load
from tests.deploy.containers.pods import Release, build_image
from tests.deploy.containers.stack import ENGINE, HOST, engine, faults_in, inspect, log_of
from tests.deploy.real import servers
from tests.deploy.real.charting import EXTERNAL
from tests.support.deployment import call, sql, team
from tests.support.waiting import until

pytestmark = pytest.mark.skipif(ENGINE != "podman", reason="Only Podman runs pods.")

SECRETS = {
    secret: {name: shop.SECRETS[name]}
    for secret, name in (("models", "OPENAI_API_KEY"), ("shop", "SHOP_KEY"), ("stripe", "STRIPE_KEY"))
} | {"keys": {"encryption-keys": f"{'A' * 43}=", "signing-key": f"{'B' * 42}A="}}


@pytest.fixture(scope="module")
def files(embedder, tmp_path_factory):
    build_image(project := shop.write(tmp_path_factory.mktemp("pods") / "shop", embedder))
    return project / "files"


@pytest.fixture(scope="module")
def values(files):
    volume = {"hostPath": {"path": str(files)}}
    return {
        "project": {"apply": True, "acceptPlugins": True, "files": {"path": "files", "volume": volume}},
        "encryptionKeys": {"existingSecret": "keys"},
        "signingKey": {"existingSecret": "keys"},
        "services": {
            "orchestrator": {"secrets": ["models"]},
            "tools": {"secrets": ["shop"]},
            "plugins": {"sandbox": True},
        },
        "pools": {"payments": {"secrets": ["shop", "stripe"]}},
    }


def start_all(release):
    pods = {name: release.play(name) for name in release.components()}
    return {name: pod.ready() for name, pod in pods.items()}


def test_with_the_bundled_servers_the_probes_pass_the_pods_are_confined_and_a_run_succeeds(values, files):
    with Release(values, SECRETS) as release:
        early = release.play("review")  # Before its servers, it is alive and not ready.
        until(early.probe, 240)
        assert not early.is_ready()
        postgres, bus = release.play("postgres").ready(), release.play("nats").ready()
        pods = start_all(release)
        assert release.job("migrate") == "The schema is up to date.\n"
        assert "desk" in release.job("apply")
        client = Client(f"http://{pods['gateway'].address}:7420", release.secret("shop-roundel-generated", "admin-key"))
        shop.stock(client)
        assert shop.writes(files, shop.approved(client)) == ["refund", "send_email"]

        early.ready()
        for pod in pods.values():
            until(lambda pod=pod: pod.probe() and inspect(pod.container)["State"]["Health"]["Status"] == "healthy")
            assert faults_in(log_of(pod.container)) == []
        for pod in (*pods.values(), postgres, bus):
            status = dict(
                line.split(":\t")
                for line in engine("exec", pod.container, "cat", "/proc/1/status").splitlines()
                if ":\t" in line
            )
            found = [status[key].split()[0] for key in ("Uid", "CapBnd", "NoNewPrivs")]
            assert found == [str(pod.spec["securityContext"]["runAsUser"]), "0" * 16, "1"]
            assert inspect(pod.container)["HostConfig"]["ReadonlyRootfs"]


def test_in_production_a_rolling_restart_under_load_loses_nothing(values, files, tmp_path):
    """The deployment has a Postgres and three NATS servers that ask for certificates."""
    tls, creds = servers.certificates(tmp_path / "tls", HOST), tmp_path / "user.creds"
    with (
        servers.postgres(tmp_path / "postgres", "a-password", tls=tls, host=HOST) as postgres,
        servers.nats(tmp_path / "nats", servers.nats_operator(creds), tls, nodes=3, host=HOST) as nodes,
    ):
        access = {  # As `kubectl create secret --from-file` makes them, with line ends.
            "admin-key": "the-key-of-production\n",
            "database-url": f"postgresql://roundel:a-password@{postgres.address}/roundel\n",
            "nats-url": ",".join(f"tls://{node}" for node in nodes) + "\n",
            "user.creds": creds.read_text(),
        }
        secrets = SECRETS | {"access": access, "tls": {file.name: file.read_text() for file in tls.iterdir()}}
        with Release(values | EXTERNAL, secrets) as release, balancing() as service:
            assert "Applied store/" in release.job("migrate")
            old = start_all(release)
            release.job("apply")
            service.endpoints = [(old["gateway"].address, 7420)]
            shop.stock(client := Client(f"http://{service.address}", "the-key-of-production"))
            pending, writing = shop.until_approval(client), client.runs.start(team(call("send_email", gate="rolled")))
            until(lambda: shop.writes(files, writing))
            browser = httpx2.Client(base_url=client.url, limits=httpx2.Limits(max_keepalive_connections=0), timeout=60)
            session = browser.post("/console/session", headers={"Authorization": "Bearer the-key-of-production"})

            with Load(files, client, client) as load:
                new = start_all(release)
                service.endpoints = [(new["gateway"].address, 7420)]
                with subprocess.Popen(["podman", "stop", *(pod.container for pod in old.values())]):
                    until(lambda: '"draining"' in log_of(old["tools"].container))
                    (files / "rolled").touch()
                load.goes_on()
            assert {inspect(pod.container)["State"]["ExitCode"] for pod in old.values()} == {0}
            assert (load.failures(), writing.result(60), shop.writes(files, writing)) == ({}, "sent", ["send_email"])

            decision, csrf = f"/v1/reviews/{pending.reviews[0].id}/decision", {"Roundel-CSRF": session.json()["csrf"]}
            browser.post(decision, json={"decision": "approve"}, headers=csrf).raise_for_status()
            shop.checked(client, pending)
            assert {review.kind for review in client.reviews.list()} == {"tool_approval"}
            assert [line for pod in (*old.values(), *new.values()) for line in faults_in(log_of(pod.container))] == []
            credentials = Credentials(tls / "ca.crt", tls / "tls.crt", tls / "tls.key", creds)
            assert asyncio.run(copies(f"tls://{nodes[0]}", credentials)) == {"ROUNDEL_EVENTS": 3, "ROUNDEL_WORK": 3}

            sql(postgres.direct, "INSERT INTO roundel.migrations VALUES ('store', 9999)")  # A later Roundel's.
            with pytest.raises(AssertionError, match=r"Nothing was changed\. Upgrade Roundel\."):
                release.job("migrate")
            shop.approved(client)


async def copies(url, credentials):
    async with await nats.connect(url, **credentials.options(url)) as bus:
        return {each.config.name: each.config.num_replicas for each in await bus.jsm().streams_info()}
