import os
import subprocess
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import httpx2
import pytest
from fpdf import FPDF

from tests.deploy.real import composing, shop
from tests.deploy.real.image import stages
from tests.deploy.real.programs import REPOSITORY, output, program
from tests.deploy.real.prometheus import scraping
from tests.deploy.real.site import Site
from tests.support.collector import collector
from tests.support.deployment import ROUNDEL, call, team
from tests.support.waiting import until

SERVICES = {"gateway", "orchestrator", "tools", "review", "memory", "plugins"}


def test_without_make_up_there_is_no_password_and_nothing_starts(tmp_path):
    command = [program("docker-compose"), "config"]
    done = subprocess.run(command, cwd=composing.checkout(tmp_path), env={"PATH": os.defpath}, capture_output=True)
    assert (done.returncode, b"run make up" in done.stderr) == (1, True)


def test_only_the_gateway_is_published_and_the_profile_adds_only_grafana(tmp_path, embedder):
    def published(services):
        ports = ((name, port) for name, each in services.items() for port in each.get("ports", ()))
        return {(name, port["host_ip"], port["target"]) for name, port in ports}

    plain = composing.configured(composing.prepared(tmp_path / "plain", embedder)[0])
    assert set(plain) == {*SERVICES, "tools-payments", "postgres", "nats", "migrate"}
    assert published(plain) == {("gateway", "127.0.0.1", 7420)}
    assert [name for name, each in plain.items() if "healthcheck" not in each] == ["migrate"]
    assert "unconfined" not in str(plain)

    full = composing.configured(composing.prepared(tmp_path / "full", embedder, OBSERVE="yes", SANDBOX="yes")[0])
    assert set(full) - set(plain) == {"prometheus", "grafana", "jaeger"}
    assert published(full) - published(plain) == {("grafana", "127.0.0.1", 3000)}
    assert {full[name]["environment"]["OTEL_EXPORTER_OTLP_ENDPOINT"] for name in SERVICES} == {"http://jaeger:4318"}
    assert {name for name, each in full.items() if "unconfined" in str(each)} == {"tools", "tools-payments", "plugins"}
    binds = [each["source"] for it in full.values() for each in it.get("volumes", ()) if each["type"] == "bind"]
    assert [source for source in binds if not os.path.exists(source)] == []  # noqa: PTH110


def test_a_projects_packages_can_be_added_to_the_image(image, tmp_path):
    (tmp_path / "requirements.txt").write_text("roundel\ncronsim\n")
    ((*instructions,),) = stages(REPOSITORY / "deploy/project.Dockerfile")
    image.build(dict(instructions)["RUN"], tmp_path, "/project", {"PATH": image.variables["PATH"]})


@pytest.fixture(scope="module")
def traces():
    with collector() as (url, spans):
        yield SimpleNamespace(addresses={"jaeger:4318": url.removeprefix("http://")}, spans=spans)


@pytest.fixture(scope="module")
def up(image, embedder, traces, tmp_path_factory):
    """As after `make up`."""
    folder = tmp_path_factory.mktemp("compose")
    with Site(image, folder) as site:
        root, site.project = composing.prepared(folder, embedder, SANDBOX="yes", OBSERVE="yes")
        site.addresses |= traces.addresses
        site.services = composing.configured(root, "--profile=cli")
        site.nats = composing.start_servers(site, site.services)
        shop.stock(composing.start_services(site, site.services))
        assert "desk" in site.run(composing.spec_of("cli", site.services["cli"]))
        yield site


def approved(client):
    run = shop.until_approval(client)
    client.reviews.decide(run.reviews[0].id, "approve")
    shop.check(client, run)
    return run


def cli(up, *words):
    return up.run(replace(composing.spec_of("cli", up.services["cli"]), args=list(words)))


def test_a_run_that_needs_all_six_services_succeeds(up):
    approved(client := up.client())
    assert client.runs.start(team(call("shell", command="cat README; id -u"))).result(90)["stdout"] == "65534\n"
    assert up.errors() == []


def test_that_run_is_one_connected_trace(up, traces):
    first = next(approved(up.client()).events())
    trace = first.traceparent.split("-")[1]

    def whole():
        ours = {span.id: span for span in traces.spans if span.trace == trace}
        roots = [span.name for span in ours.values() if span.parent not in ours]
        services = {span.service.removeprefix("roundel-") for span in ours.values()}
        return (roots, services) == (["POST /v1/runs"], SERVICES) and {span.name for span in ours.values()}

    assert until(whole, 60) >= {"run desk", "chat default", "review tool_approval", "execute_tool charge"}


def test_the_wheel_has_all_of_the_console_and_the_command_line_signs_in_to_it(up):
    static = REPOSITORY / "services/roundel_gateway/console/static"
    with httpx2.Client(base_url=up.of("gateway")[0].url) as browser:
        assert browser.get("/", follow_redirects=True).content == (static / "index.html").read_bytes()
        for file in static.rglob("*.*"):
            assert browser.get(f"/console/static/{file.relative_to(static)}").content == file.read_bytes(), file
        code = cli(up, "console", "link").partition("#")[2].split()[0]
        session = browser.post("/console/session", headers={"Authorization": f"Link {code}"}).json()
        services = browser.get("/v1/services", headers={"Roundel-CSRF": session["csrf"]}).json()["items"]
    assert {each["name"] for each in services if each["up"]} == SERVICES


def test_a_projects_plugin_is_installed_and_runs(up):
    output(*ROUNDEL, "plugins", "new", "hello", cwd=up.project)
    cli(up, "plugins", "install", "plugins/hello", "--enable", "--yes")
    assert "Ada" in cli(up, "plugins", "run", "hello", "greet", '{"name": "Ada"}')


def test_memory_reads_a_file_in_a_child_process_and_draws_its_graph(up):
    pdf = FPDF()
    pdf.add_page()
    pdf.set_font("helvetica")
    pdf.cell(text="Ada Lovelace wrote to Charles Babbage.")
    (client := up.client()).documents.upload({"letter.pdf": bytes(pdf.output())}, collection="letters")
    assert [hit.document for hit in client.documents.search("Babbage", collection="letters").items] == ["letter.pdf"]
    until(lambda: list(client.graph.search("Ada Lovelace")))
    client.documents.delete("letter.pdf", collection="letters")


def test_the_health_check_passes_only_for_a_service_that_is_ready(up):
    (review,) = up.of("review")
    kind, *command = up.services["review"]["healthcheck"]["test"]
    check = replace(review.spec, entrypoint=command, args=[])
    assert (kind, up.image.run(check)) == ("CMD", "")
    with pytest.raises(AssertionError):  # Something answers there, but not that it is ready.
        other = up.of("gateway")[0].spec.environment["ROUNDEL_METRICS_LISTEN"]
        up.image.run(replace(check, environment={"ROUNDEL_LISTEN": other}))


def test_the_published_port_has_no_metrics_and_the_other_has_nothing_else(up):
    (gateway,) = up.of("gateway")
    ports = (gateway.url, f"http://{gateway.spec.environment['ROUNDEL_METRICS_LISTEN']}")
    answers = [[httpx2.get(port + path).status_code for path in ("/metrics", "/v1/runs")] for port in ports]
    assert answers == [[404, 401], [200, 404]]


def test_prometheus_scrapes_them_and_every_query_finds_its_metrics(up):
    client = up.client()
    with scraping(up) as prometheus:
        assert set(prometheus.components_up(7)) == SERVICES
        for _ in range(2):  # A rate needs two samples.
            approved(client)
            client.runs.start(team(call("flaky", failures=1) | {"retries": 1})).wait(60)
            prometheus.scraped_again()
        assert prometheus.flaws() == []
        until(lambda: not prometheus.alerts())

        (memory,) = up.of("memory")
        memory.kill()
        until(lambda: ("RoundelServiceDown", "memory") in prometheus.alerts())
        up.start(memory.spec)
        until(lambda: not prometheus.alerts())


def test_a_dump_restored_into_a_new_postgres_with_an_empty_nats_carries_on(up, traces, site):
    client = up.client()
    site.addresses |= traces.addresses
    ended, waiting = shop.until_approval(client), shop.until_approval(client)
    client.reviews.decide(ended.reviews[0].id, "approve")
    ended.result(90)
    dump = site.folder / "roundel.dump"
    output(up.postgres.bin / "pg_dump", "--format=custom", "--file", dump, up.postgres.direct)
    up.close()

    composing.start_servers(site, up.services)
    options = ("--single-transaction", "--no-owner", "--dbname", site.postgres.direct)
    output(site.postgres.bin / "pg_restore", *options, dump)
    client = composing.start_services(site, up.services)
    shop.check(client, client.runs.get(ended.id))
    assert client.runs.get(ended.id).verify().valid
    assert [hit.document for hit in client.documents.search("car", mode="vector").items] == ["policy"]

    asked = []
    while (waiting := client.runs.get(waiting.id).wait(90)).status == "waiting":
        for review in client.reviews.list(run=waiting.id, status="pending"):
            asked.append(review.kind)
            client.reviews.decide(review.id, "retry" if review.kind == "unknown_outcome" else "approve")
    shop.check(client, waiting)
    assert asked == [
        "tool_approval",
        "unknown_outcome",
        "unknown_outcome",
    ]  # It was open, so it asks before each write.
    approved(client)
    writes = Counter(entry["key"] for entry in shop.ledger(up.project / "files") if entry["tool"] != "flaky")
    assert (set(writes.values()), site.errors()) == ({1}, [])
