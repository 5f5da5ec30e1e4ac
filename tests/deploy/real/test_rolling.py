"""The chart's production shape: two of everything, and a Postgres and three NATS that ask for certificates."""

import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event, Thread

import httpx2
import nats
import pytest

from roundel import RoundelError
from roundel_bus.credentials import Credentials
from tests.deploy.real import servers, shop
from tests.deploy.real.balancer import balancing
from tests.deploy.real.charting import EXTERNAL, SHOP_SECRETS, WITH_PLUGINS, Release
from tests.deploy.real.site import Site
from tests.support.deployment import call, sql, team
from tests.support.waiting import until

USERS = 6


@pytest.fixture(scope="module")
def production(image, embedder, tmp_path_factory):
    with Site(image, folder := tmp_path_factory.mktemp("production")) as site:
        tls, creds = servers.certificates(folder / "tls"), folder / "user.creds"
        site.postgres = site.enter_context(servers.postgres(folder / "postgres", "a-password", tls=tls))
        nodes = site.enter_context(servers.nats(folder / "nats", servers.nats_operator(creds), tls, nodes=3))
        access = {  # As `kubectl create secret --from-file` makes them, with line ends.
            "admin-key": "the-key-of-production\n",
            "database-url": f"postgresql://roundel:a-password@{site.postgres.address}/roundel\n",
            "nats-url": ",".join(f"tls://{node}" for node in nodes) + "\n",
            "user.creds": creds.read_text(),
        }
        site.nats_url = f"tls://{nodes[0]}"
        site.credentials = Credentials(tls / "ca.crt", tls / "tls.crt", tls / "tls.key", creds)
        secrets = {"access": access, "tls": {file.name: file.read_text() for file in tls.iterdir()}, **SHOP_SECRETS}
        site.files, project = site.new_folder("files"), shop.write(folder / "shop", embedder)
        site.release = release = Release(site, WITH_PLUGINS | EXTERNAL, secrets, {"files": site.files}, project)
        assert {kind for kind, _ in release.objects} & {"Secret", "StatefulSet"} == set()

        assert "Applied store/" in site.run(release.pod("migrate", "Job"))
        site.start(*(release.pod(name) for name, replicas in release.deployments().items() for _ in range(replicas)))
        site.service = site.enter_context(balancing([each.url for each in site.of("gateway")]))
        site.addresses[release.address("gateway")] = site.service.address
        site.user = site.client(f"http://{site.service.address}")
        shop.stock(site.user)
        site.run(release.pod("apply", "Job"))
        yield site


def roll(site):
    """As the Deployments do, all at once: a new pod becomes ready, and then an old one is told to stop."""
    names = site.release.deployments()
    for nth, old in enumerate(zip(*map(site.of, names), strict=True)):
        writing = writing_on(site, old, f"roll-{nth}")
        site.start(*map(site.release.pod, names))
        site.service.endpoints = [each.url for each in site.of("gateway") if each not in old]
        for container in old:
            container.terminate()
        until(lambda old=old: all('"draining"' in container.log.read_text() for container in old))
        (site.files / f"gate-roll-{nth}").touch()
        assert [container.popen.wait(container.spec.grace_seconds) for container in old] == [0] * len(old)
        yield from writing


def writing_on(site, containers, gate):
    """Starts writes that last until the gate is opened, until one of these containers has one in hand."""
    runs, pids = [], {container.pid for container in containers}

    def one_more():
        runs.append(run := site.user.runs.start(team(call("send_email", gate=gate))))
        return until(lambda: [each for each in shop.ledger(site.files) if each["run"] == run.id])[0]["pid"] in pids

    until(one_more, 120)
    return runs


def test_a_rolling_restart_under_load_loses_nothing_and_leaves_no_unknown_outcome(production):
    site, client, over, seen = production, production.user, Event(), []
    pending = [shop.until_approval(client) for _ in range(10)]

    def follow():
        with suppress(RoundelError):
            for event in client.events():
                seen.append(event.id)

    def use():
        runs = []
        while not over.is_set():
            runs.append(run := shop.until_approval(client))
            client.reviews.decide(run.reviews[0].id, "approve")
            shop.check(client, run)
        return runs

    browser = httpx2.Client(base_url=client.url, limits=httpx2.Limits(max_keepalive_connections=0))
    key = site.of("gateway")[0].spec.environment["ROUNDEL_ADMIN_KEY"].strip()
    csrf = browser.post("/console/session", headers={"Authorization": f"Bearer {key}"}).json()["csrf"]
    Thread(target=follow, daemon=True).start()
    with ThreadPoolExecutor(USERS) as users:
        using, first = [users.submit(use) for _ in range(USERS)], set(site.containers)
        try:
            held = list(roll(site))
        finally:
            over.set()
        runs = [run for each in using for run in each.result()]
    assert ([each for each in first if each.popen.poll() is None], len(runs) > USERS) == ([], True)
    for run in pending:  # In the console, with the session that an old gateway gave.
        decision = f"/v1/reviews/{run.reviews[0].id}/decision"
        browser.post(decision, json={"decision": "approve"}, headers={"Roundel-CSRF": csrf}).raise_for_status()
    for run in pending:
        shop.check(client, run)
    assert {run.result(60) for run in held} == {"sent to someone"}

    ids, mailed = {run.id for run in (*pending, *runs)}, {run.id for run in held}
    assert {run.id: run.status for run in client.runs.list()} == dict.fromkeys(ids | mailed, "succeeded")
    assert Counter(review.kind for review in client.reviews.list()) == {"tool_approval": len(ids)}
    written = Counter((entry["run"], entry["tool"]) for entry in shop.ledger(site.files))
    assert written == Counter([*((id, "refund") for id in ids), *((id, "send_email") for id in ids | mailed)])
    stored = sql(site.postgres.direct, "SELECT count(*) FROM roundel.events")[0][0]
    until(lambda: len(seen) >= stored)
    assert (len(set(seen)), site.errors()) == (len(seen), [])
    print(f"{len(runs)} runs during the restart, {len(pending)} across it, and {stored} events")


async def test_each_stream_has_three_copies(production):
    async with await nats.connect(production.nats_url, **production.credentials.options(production.nats_url)) as bus:
        streams = await bus.jsm().streams_info()
    assert {each.config.name: each.config.num_replicas for each in streams} == {"ROUNDEL_EVENTS": 3, "ROUNDEL_WORK": 3}


def test_once_a_later_roundel_has_migrated_old_replicas_go_on_and_none_starts_again(production):
    site, client = production, production.user
    sql(site.postgres.direct, "INSERT INTO roundel.migrations VALUES ('store', 9999)")
    schema = "SELECT *, (SELECT count(*) FROM pg_class) FROM roundel.migrations"
    before = sql(site.postgres.direct, schema)
    for pod in (site.release.pod("review"), site.release.pod("migrate", "Job")):
        spec = site.placed(pod)
        done = subprocess.run(
            site.image.command(spec), env=site.image.variables | spec.environment, capture_output=True
        )
        assert (done.returncode, b"Nothing was changed. Upgrade Roundel." in done.stderr) == (1, True)
    assert sql(site.postgres.direct, schema) == before
    run = shop.until_approval(client)
    client.reviews.decide(run.reviews[0].id, "approve")
    shop.check(client, run)
