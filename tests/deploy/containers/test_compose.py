"""docker-compose.yml, with a project that uses every service and every setting."""

import asyncio
import base64
import json
import os
import re
import ssl
import subprocess
import time
from contextlib import contextmanager, suppress
from datetime import datetime
from threading import Event, Thread
from types import SimpleNamespace

import httpx2
import nats
import pytest
from fpdf import FPDF
from joserfc import jwt
from joserfc.jwk import ECKey, KeySet

from roundel import Client, RoundelError
from roundel_contracts.ids import shard_of
from roundel_contracts.requests import shard_address
from tests.deploy.containers import shop
from tests.deploy.containers.balancer import balancing
from tests.deploy.containers.load import Load, finish, patiently
from tests.deploy.containers.prometheus import scraping
from tests.deploy.containers.stack import ENGINE, HOST, SERVICES, address_of, engine, faults_in, inspect, log_of
from tests.deploy.programs import REPOSITORY, output
from tests.deploy.real.servers import certificates
from tests.support.collector import collector
from tests.support.deployment import ROUNDEL, call, team
from tests.support.waiting import until
from tests.support.web import Site, page

OURS = (*SERVICES, "tools-payments")
_BOOKS = """
from roundel import ToolError, tool


@tool
def book():
    pass


@book.compensate
def unbook():
    raise ToolError("The books are closed.")


@tool(effect="read")
def fail():
    raise ToolError("No.")
"""
_SLOW = """
from roundel import workflow


@workflow
async def slow(ctx, input):
    await ctx.wait_for("first", key=ctx.run_id)
    await ctx.sleep(0)
"""
_CLOCK = """
from mcp.server import MCPServer

server = MCPServer("clock")
server.tool(name="today")(lambda: "Friday")
server.run()
"""


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    """An identity provider with a private authority, a channel for notices, and a receiver of traces."""
    tls, context = certificates(tmp_path_factory.mktemp("tls") / "tls", HOST), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tls / "server.crt", tls / "server.key")
    with (
        Site(tls=context) as provider,
        Site({"/": page()}) as channel,
        collector() as (url, spans),
        balancing(provider.server_address) as issuer,
        balancing(channel.server_address) as notices,
        balancing(("127.0.0.1", int(url.rpartition(":")[2]))) as traces,
    ):
        key, issuer = ECKey.generate_key("P-256", auto_kid=True), f"https://{issuer.address}"
        provider.pages["/.well-known/openid-configuration"] = page({"issuer": issuer, "jwks_uri": f"{issuer}/keys"})
        provider.pages["/keys"] = page(KeySet([key]).as_dict())
        yield SimpleNamespace(
            tls=tls,
            issuer=issuer,
            key=key,
            channel=channel,
            notices=notices.address,
            traces=traces.address,
            spans=spans,
        )


@pytest.fixture(scope="module")
def up(stack, embedder, outside):
    project = stack.root.parent / "shop"
    output(*ROUNDEL, "plugins", "new", "hello", project / "plugins/hello")
    files = {"tools/books.py": _BOOKS, "workflows/slow.py": _SLOW, "clock.py": _CLOCK}
    files["ca.crt"] = (outside.tls / "ca.crt").read_text()
    variables = {
        f"ROUNDEL_{it}": base64.b64encode(os.urandom(32)).decode() for it in ("ENCRYPTION_KEYS", "SIGNING_KEY")
    }
    variables |= {"NOTIFY_URL": f"json://{outside.notices}/", "SSL_CERT_FILE": "/project/ca.crt"}
    oidc = {"issuer": outside.issuer, "client_id": "roundel", "roles": [{"group": "finance", "role": "reviewer"}]}
    shop.write(
        project, embedder, files, variables, auth={"oidc": oidc}, expose={"definitions": ["clerk"]},
        notify={"finance": {"url_env": "NOTIFY_URL", "default": True}},
        mcp_servers={"clock": {"command": "python", "args": ["clock.py"]}},
    )  # fmt: skip
    with (stack.root / ".env").open("a") as choices:
        print(f"OTLP_ENDPOINT=http://{outside.traces}", file=choices)
    with pytest.raises(AssertionError, match=r"(?s)write_workspace.*ACCEPT=yes"):
        stack.make("up", f"PROJECT={project}", "SANDBOX=yes")
    stack.unaccepted = [each.id for each in stack.client.plugins.list() if each.status == "enabled"]
    stack.make("up", "ACCEPT=yes")
    shop.stock(stack.client)
    stack.project, stack.files = project, project / "files"
    return stack


def test_services_start_after_the_migration_and_it_after_postgres(up):
    def time_of(service, moment):
        return datetime.fromisoformat(inspect(up.container(service))["State"][moment])

    up.make("down")
    up.compose("up", "--detach", "--wait")
    assert time_of("postgres", "StartedAt") < time_of("migrate", "StartedAt")
    assert time_of("migrate", "FinishedAt") < min(time_of(each, "StartedAt") for each in OURS)
    assert {inspect(up.container(each))["State"]["Health"]["Status"] for each in (*OURS, "postgres", "nats")} == {
        "healthy"
    }
    assert [each for each in OURS if "waiting_for" in log_of(up.container(each))] == []


def test_a_projects_plugin_is_installed_once_it_is_accepted_and_runs_in_the_sandbox(up):
    assert up.unaccepted == []
    assert up.client.plugins.run("hello", "greet", {"name": "Ada"}).output == "Hello, Ada."
    seen = up.client.runs.start(team(call("shell", command="id -u; grep Seccomp: /proc/self/status"))).result(90)
    assert seen["stdout"].split() == ["65534", "Seccomp:", "2"]


def test_a_run_that_needs_all_six_services_succeeds_and_is_one_trace(up, outside):
    trace = next(shop.approved(up.client).events()).traceparent.split("-")[1]

    def whole():
        ours = {span.id: span for span in outside.spans if span.trace == trace}
        roots = [span.name for span in ours.values() if span.parent not in ours]
        services = {span.service.removeprefix("roundel-") for span in ours.values()}
        names = {span.name for span in ours.values()}
        return (roots, services) == (["POST /v1/runs"], set(SERVICES)) and names >= wanted

    # Each container exports on its own timer, so the pool's span may come after one from every service.
    wanted = {"run desk", "chat default", "review tool_approval", "execute_tool charge"}
    until(whole, 90, f"one trace has all six services, and {wanted}")
    assert [line for each in OURS for line in faults_in(log_of(up.container(each)))] == []


def test_memory_reads_a_pdf_finds_by_meaning_and_draws_its_graph(up):
    pdf, documents = FPDF(), up.client.documents
    pdf.add_page()
    pdf.set_font("helvetica")
    pdf.cell(text="Ada Lovelace wrote to Charles Babbage.")
    documents.upload({"letter.pdf": bytes(pdf.output())}, collection="letters")
    assert [hit.document for hit in documents.search("Babbage", collection="letters").items] == ["letter.pdf"]
    assert documents.search("car", mode="vector").items[0].document == "policy"
    until(lambda: list(up.client.graph.search("Ada Lovelace")))
    documents.delete("letter.pdf", collection="letters")


def test_notices_sign_in_protocols_and_keys_work(up, outside):
    run = shop.until_approval(up.client)
    link = f"{up.url}/console/inbox/{run.reviews[0].id}"
    until(lambda: any(link in json.loads(each.body)["message"] for each in outside.channel.asked))
    claims = {"iss": outside.issuer, "aud": "roundel", "sub": "1", "iat": time.time(), "exp": time.time() + 600}
    claims |= {"email": "ada@example.com", "email_verified": True, "groups": ["finance"]}
    token = jwt.encode({"alg": "ES256", "kid": outside.key.kid}, claims, outside.key)
    assert Client(up.url, token).reviews.decide(run.reviews[0].id, "approve").votes[0].issuer == outside.issuer
    shop.checked(up.client, run)

    models = httpx2.get(f"{up.url}/openai/v1/models", headers={"Authorization": f"Bearer {up.kept['ADMIN_KEY']}"})
    assert [each["id"] for each in models.json()["data"]] == ["clerk"]
    assert "signature" in json.loads(up.cli("log", "checkpoint"))
    assert up.sql("SELECT count(*) FROM roundel.records WHERE position('Refund my car' IN payload) > 0") == "0"


def test_the_published_port_has_no_metrics_and_the_other_has_nothing_else(up):
    ports = (up.url, f"http://{address_of(up.container('gateway'))}:7429")
    answers = [[httpx2.get(port + path).status_code for path in ("/metrics", "/v1/runs")] for port in ports]
    assert answers == [[404, 401], [200, 404]]


def test_prometheus_finds_every_metric_and_the_alerts_go_off(up):
    client = up.client
    with scraping(up) as prometheus:
        assert set(prometheus.components_up(7)) == set(SERVICES)
        assert prometheus.alerts() == set()

        # As if an orchestrator kept the run's shard, and did nothing.
        sleeper = client.runs.start(team({"sleep": 10}))
        frozen = f"WHERE name = '{shard_address(shard_of(sleeper.id))}'"
        up.sql(f"UPDATE roundel.leases SET holder = 'frozen', token = '', expires_at = 'infinity' {frozen}")
        until(lambda: ("RoundelTimersLate", None) in prometheus.alerts(), 180)
        up.sql(f"DELETE FROM roundel.leases {frozen}")
        sleeper.result(60)

        for _ in range(2):  # A rate needs two samples.
            shop.approved(client)
            client.runs.start(team(call("fail") | {"retries": 1})).wait(60)
            client.documents.add(
                [{"id": "note", "text": f"Grace Hopper was here at {time.time()}."}], collection="notes"
            )
            prometheus.scraped_again()
        client.documents.delete("note", collection="notes")
        undoing = client.runs.start(team(call("book"), call("fail"), compensate=True)).wait(60)
        until(lambda: ("RoundelCompensationFailed", None) in prometheus.alerts(), 90)
        client.reviews.decide(undoing.reviews[0].id, "reject")
        assert prometheus.flaws() == []

        changed = client.runs.start("slow", "")
        until(lambda: client.runs.get(changed.id).status == "sleeping")
        (up.project / "workflows/slow.py").write_text(_SLOW.replace("first", "another"))
        with up.stopped("tools", "memory"):
            queued = [client.runs.start(team(call("send_email"))) for _ in range(3)]
            until(lambda: prometheus.query('max(roundel_queue_calls{pool="default"}) == 3'), 90)  # KEDA's query.
            until(lambda: ("RoundelServiceDown", "memory") in prometheus.alerts(), 90)
        assert [run.result(90) for run in queued] == ["sent"] * 3
        client.signals.send("first", key=changed.id)
        until(lambda: ("RoundelRunsPausedByChange", None) in prometheus.alerts(), 90)
        changed.cancel()


def test_each_container_is_killed_under_load_and_both_subscribers_get_every_event(up):
    client, pending, over_sse = up.client, shop.until_approval(up.client), []

    def follow():
        with suppress(RoundelError):  # In the end, the gateway is gone for good.
            over_sse.extend(event.id for event in Client(up.url, up.kept["ADMIN_KEY"], retry_seconds=300).events())

    Thread(target=follow, daemon=True).start()
    with subscribed(up) as over_nats:
        with Load(up.files, client, client, client) as load:
            load.goes_on()
            for name in (*OURS, "nats", "postgres"):
                up.kill(name)
                up.healthy(name)
                load.goes_on()
        print(f"{len(load.ended)} runs, of which these failed: {dict(load.failures())}")
        assert shop.writes(up.files, pending) == []
        shop.approved(client, pending)
        stored = int(up.sql("SELECT count(*) FROM roundel.events WHERE workspace = 'default'"))
        until(lambda: len(over_sse) >= stored, 120)
        assert len(set(over_sse)) == len(over_sse)
        until(lambda: over_nats >= set(over_sse), 120)


@contextmanager
def subscribed(stack):
    """Gives the ids of the events that a durable consumer on NATS has had."""
    seen, over = set(), Event()

    async def follow():
        while not over.is_set():  # The container has another address after each start.
            with suppress(nats.errors.Error, OSError, TimeoutError):
                url = f"nats://roundel:{stack.kept['NATS_PASSWORD']}@{address_of(stack.container('nats')) or HOST}:4222"
                async with await nats.connect(url, allow_reconnect=False) as bus:
                    events = await bus.jetstream().pull_subscribe("roundel.events.>", "tests", "ROUNDEL_EVENTS")
                    while not over.is_set():
                        for message in await events.fetch(500, timeout=10):
                            seen.add(json.loads(message.data)["id"])
                            await message.ack()
            await asyncio.sleep(2)

    Thread(target=asyncio.run, args=(follow(),), daemon=True).start()
    try:
        yield seen
    finally:
        over.set()


def test_a_service_that_crashes_is_started_again_and_is_unhealthy_while_nats_is_away(up):
    review = up.container("review")
    subprocess.run([ENGINE, "exec", review, "sh", "-c", "kill -9 -1"])  # All but its first process, which then ends.
    until(lambda: inspect(review)["RestartCount"] == 1, 120)
    up.healthy("review")
    check = (
        "exec",
        review,
        *json.loads(up.compose("config", "--format=json"))["services"]["review"]["healthcheck"]["test"][1:],
    )
    engine(*check)
    with up.stopped("nats"), pytest.raises(AssertionError):
        engine(*check)
    patiently(lambda: list(up.client.reviews.list()))


def test_down_and_up_lose_nothing(up):
    client = up.client
    waiting = shop.until_approval(client)
    before = {run.id: (run.status, run.seq) for run in client.runs.list()}
    up.make("down")
    assert up.compose("ps", "--all", "--quiet") == ""
    up.make("up")
    assert {run.id: (run.status, run.seq) for run in client.runs.list()} == before
    assert shop.writes(up.files, shop.approved(client, waiting)) == ["refund", "send_email"]


def test_a_backup_is_restored_into_empty_volumes_as_the_manual_says(up):
    client = up.client
    ended, waiting = shop.approved(client), shop.until_approval(client)
    manual = (REPOSITORY / "docs/operations.md").read_text().partition("## Backup and restore")[2]
    commands = re.findall(r"^\$ (.*)", manual.split("```")[1], re.MULTILINE)
    assert commands.pop() == "make up"
    output("bash", "-ec", "\n".join(commands), cwd=up.root, stdin=subprocess.DEVNULL)
    up.make("up")
    assert client.runs.get(shop.checked(client, ended).id).verify().valid
    assert client.documents.search("car", mode="vector").items[0].document == "policy"
    shop.checked(client, finish(client, up.files, waiting.id, "approve"))
    asked = sorted(review.kind for review in client.reviews.list(run=waiting.id))
    assert asked == [
        "tool_approval",
        "unknown_outcome",
        "unknown_outcome",
    ]  # It was open, so it asks before each write.
    assert [shop.writes(up.files, run) for run in (ended, waiting)] == [["refund", "send_email"]] * 2
