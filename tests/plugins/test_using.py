from pathlib import Path

import pytest

from roundel import AsyncClient
from roundel_contracts.manifests import MEANINGS
from roundel_formats.archives import files_of_folder, packed
from tests.support.deployment import KEY, call, team
from tests.support.plugins import OWN, do, enabled, names, probe, refusal
from tests.support.waiting import until

pytestmark = pytest.mark.long

EXAMPLES = Path(__file__).parents[2] / "examples/plugins"


def test_what_it_tells_the_graph_and_the_memory_can_be_found_and_taken_back(client):
    enabled(client, "read_graph", "write_graph", "manage_memory")
    do(client, "add_to_graph", "note", "Ada Lovelace met Charles Babbage.")
    assert "Charles Babbage" in [node["name"] for node in do(client, "neighbours", "Ada Lovelace", 2).output["nodes"]]
    assert do(client, "graph_path", "Ada Lovelace", "Charles Babbage").output["edges"]
    do(client, "remove_from_graph", "note")
    assert do(client, "search_graph", "Ada Lovelace").output == []
    id = do(client, "remember", "Tea at four.").output["id"]
    assert [(each["id"], each["owner"]) for each in do(client, "recall", "tea").output] == [(id, "admin")]
    assert do(client, "forget", id).status == "ok" and do(client, "recall", "tea").output == []
    assert "blank" in do(client, "remember", " ").reason


def test_it_takes_no_name_that_is_in_use(client):
    client.definitions.apply([{"name": "tidy"}])
    client.plugins.install(probe(files=OWN, skills=["tidy"], workflows=["own"]))
    assert refusal(client.plugins.enable, "probe") == "name_taken"
    assert client.plugins.get("probe").status == "installed" and names(client.definitions.list()) == ["tidy"]


def test_revoking_reaches_a_call_in_flight(roundel, client, workspace):
    enabled(client, "read_workspace", "write_workspace")
    run = client.plugins.run("probe", "until_refused", wait=0).run
    until(lambda: roundel.sql("SELECT FROM roundel.plugin_values WHERE workspace = $1", workspace))
    client.plugins.grant("probe", [])
    assert client.runs.get(run).wait().error.code == "plugin_blocked"


def test_the_three_bundles_run(client):
    client.plugins.enable(client.marketplace.install("redact").plugin.id)
    text = "a.b@example.com: 4111 1111 1111 1111, GB82 WEST 1234 5698 7654 32 OK, order 1234567890123"
    assert client.plugins.run("redact", "text", {"text": text}).output["text"] == (
        "[email]: [card], [iban] OK, order 1234567890123"
    )
    client.marketplace.install("second-opinion")
    assert client.runs.start("second-opinion", "Rewrite it.").result() == "Said."
    client.marketplace.clone("approved-request", "expenses")
    assert client.runs.start("expenses", {"what": "Tea", "amount": 4}).result()["approved"]
    assert client.runs.start("expenses", {"what": "Car", "amount": 4000}).wait().reviews[0].policy.quorum == 2


def test_what_it_kept_of_a_run_goes_when_that_is_erased(client):
    enabled(client, *MEANINGS)
    erased = [do(client, "put", "gone", 1).run, do(client, "add_to_graph", "note", "Ada Lovelace wrote it.").run]
    assert do(client, "put", "kept", 1).status == "ok" and do(client, "search_graph", "Ada Lovelace").output
    assert [client.runs.get(run).erase().status for run in erased] == ["done", "done"]
    assert do(client, "keys").output == ["kept"] and do(client, "search_graph", "Ada Lovelace").output == []


def test_the_examples_run(client, site):
    for name in ("uptime", "run-report"):
        archive = packed(files_of_folder(EXAMPLES / name))
        client.plugins.install(archive, client.marketplace.validate(archive).manifest.permissions)
        client.plugins.enable(name)
    (first,), (second,) = (client.runs.start("uptime-round", {"urls": [site.url]}).result() for _ in range(2))
    assert first["output"]["up"] and "still up" in second["output"]["skipped"]
    assert client.plugins.run("run-report", "explain").status == "skipped"
    client.runs.start(team(call("flaky", failures=9))).wait()
    assert client.plugins.run("run-report", "explain").output == "Said."


async def test_a_plugins_clone_stands_alone(roundel, client, workspace):
    client = AsyncClient(roundel.url, KEY, workspace)
    await client.marketplace.import_(probe(files=OWN, skills=["tidy"], workflows=["own"]))
    await client.marketplace.clone("probe", "copy")
    await client.marketplace.delete("probe")
    await client.plugins.enable((await client.plugins.install("copy")).id)
    assert await (await client.runs.start("own")).result() == 1
    await client.close()


def test_the_command_line_from_new_to_uninstall(roundel):
    def says(*arguments, code=0):
        done = roundel.cli(*arguments)
        assert done.returncode == code, done.stderr
        return done.stdout + done.stderr

    says("plugins", "new", "hello")
    assert "No problems" in says("plugins", "validate", "plugins/hello")
    assert says("plugins", "validate", "plugins/broken", code=1).count("error:") == 2
    assert "store and delete values" in says("plugins", "install", "plugins/hello", code=1)
    assert "granted read_workspace." in says("plugins", "install", "hello", "--grant", "read_workspace", "--enable")
    assert says("tools", "call", "hello__count_words", '{"text": "a b"}').startswith("2")
    assert "write_workspace" in says("plugins", "grant", "hello", "write_workspace")
    says("marketplace", "export", "hello")
    says("plugins", "disable", "hello")
    assert "blocked" in says("plugins", "run", "hello", "greet", code=1)
    says("plugins", "uninstall", "hello")
    says("marketplace", "import", "hello.tar.gz")
    says("marketplace", "install", "redact", "--enable")
    assert "[email]" in says("plugins", "run", "redact", "text", '{"text": "a@b.c"}')
    form = roundel.http.post("/v1/plugins", files={"file": (roundel.project / "hello.tar.gz").read_bytes()})
    assert form.json()["status"] == "installed"


def test_a_tool_gets_json_text_as_its_schema_declares_and_no_rounded_number(client):
    value = {"type": "array", "items": {"type": "number"}}
    enabled(client, tools=[{"name": "echo", "effect": "read", "parameters": {"properties": {"value": value}}}])
    whole, long = (
        client.runs.start(team(call("probe__echo", value=text))).wait(30)
        for text in ("[20, 30.5]", "[2.000000000000000075]")
    )
    assert (whole.output, long.error.code) == ([20, 30.5], "invalid_arguments")
