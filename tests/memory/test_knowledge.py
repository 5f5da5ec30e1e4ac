"""Memories, snapshots and the graph, through a running Roundel. Each test has a workspace of its own."""

import asyncio
import json
from types import SimpleNamespace
from uuid import uuid4

import pytest

from roundel import AsyncClient, Client
from roundel.errors import ApiError
from roundel_memory.memories import snapshots
from roundel_store.database import Database
from tests.support.deployment import KEY, agent, call, script, team
from tests.support.waiting import until

SECRET = "sk-very-secret"
BILLING = "Alice Smith owns the Payment Gateway. The Payment Gateway raises ERR_4012 when Ledger Service is down."
LEDGER = "The Ledger Service (LS) writes to Postgres. TODO: move Postgres to Frankfurt."
OUTAGE = "Last week LS paged Night Desk."


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    configuration = {
        "models": {"plain": script("Done with Zurich Office.")},
        "permissions": {"tools": {"remember": "allow"}},
        "secrets": ["BANK_KEY"],
    }
    files = {"AGENTS.md": "# Conventions\n\nInvoices are numbered by quarter.\n"}
    return deploy_for_module("dev", configuration=configuration, files=files, environment={"BANK_KEY": SECRET})


def in_a_new_workspace(roundel):
    name = uuid4().hex
    roundel.http.post("/v1/workspaces", json={"id": name}).raise_for_status()
    client = Client(roundel.url, KEY, name)
    client.name, client.http = name, roundel.http_as(KEY)
    client.http.headers["X-Workspace-Id"] = name
    return client


@pytest.fixture
def client(roundel):
    return in_a_new_workspace(roundel)


@pytest.fixture(scope="module")
def stranger(roundel):
    return in_a_new_workspace(roundel)


def contents(memories):
    return [memory.content for memory in getattr(memories, "items", memories)]


def stored(roundel, text):
    """How many rows hold it, current or not."""
    return len(roundel.sql("SELECT FROM roundel.memories WHERE position($1 IN memory) > 0", text.encode()))


def directly(roundel, work):
    """Reach the memory service directly, for what only other services ask for."""

    async def on_its_database():
        database = Database(roundel.database_url)
        await database.open()
        try:
            return await work(database)
        finally:
            database.close()

    return asyncio.run(on_its_database())


def take_for_run(roundel, client, id):
    directly(roundel, lambda database: snapshots_on(database).take_for_run(client.name, id, "run_1", "ann"))


def snapshots_on(database):
    return snapshots.SnapshotHandlers(SimpleNamespace(database=database))


def refusal(act):
    with pytest.raises(ApiError) as refused:
        act()
    return refused.value.problem


def ingest(client, collection="docs", **texts):
    documents = [{"id": id, "text": text} for id, text in texts.items()]
    client.http.post("/v1/documents", json={"collection": collection, "documents": documents}).raise_for_status()


def names(part):
    return [node.name for node in getattr(part, "nodes", part)]


def test_recall_ranks_filters_and_stays_in_its_workspace(client, stranger):
    client.memories.remember("Refunds are sent on Fridays", tags=["Billing"], metadata={"by": 1})
    client.memories.remember("Refunds over 500 need Zoë's approval", kind="decisions", owner="Ann")
    for _ in range(2):
        client.memories.remember("Deploys are sent on Mondays")
    found = client.memories.recall('who "approves" a refund? -zoe')
    assert contents(found) == ["Refunds over 500 need Zoë's approval", "Refunds are sent on Fridays"]
    assert "keyword alone" in found.note
    assert "only very common words" in client.memories.recall("what is it?").note
    assert contents(client.memories.recall("deploy")) == ["Deploys are sent on Mondays"]
    assert client.memories.recall("refund", tags=["billing"]).items[0].metadata == {"by": 1}
    assert len(client.memories.recall("refund", kinds=["decisions"], owner="ann").items) == 1
    assert len(list(client.memories.list(owner="ANN"))) == 1
    assert contents(stranger.memories.recall("refund")) == []
    assert refusal(lambda: stranger.memories.delete(found.items[0].id, purge=True)).code == "memory_not_found"


def test_any_text_is_kept_but_no_secret(client):
    kept = client.memories.remember(f"退款\x00 '; -- {SECRET}", metadata={"\x00": SECRET})
    assert client.memories.get(kept.id) == kept
    assert kept.content.startswith("退款\x00 '; -- ") and SECRET not in kept.model_dump_json()
    assert contents(client.memories.recall("退款\x00")) == [kept.content]
    assert "blank" in refusal(lambda: client.memories.remember(" ")).detail
    assert "Only a short_term" in refusal(lambda: client.memories.remember("x", ttl_seconds=5)).detail


def test_a_repeated_key_remembers_once_and_lists_have_pages(client):
    def post(content, key):
        return client.http.post("/v1/memories", json={"content": content}, headers={"Idempotency-Key": key})

    assert post("a", "1").json() == post("a", "1").json()
    assert (post("b", "1").status_code, post("b", "2").status_code) == (409, 201)
    first = client.http.get("/v1/memories?limit=1").json()
    second = client.http.get(f"/v1/memories?limit=1&after={first['next']}").json()
    assert (first["items"][0]["content"], second["items"][0]["content"], second["next"]) == ("b", "a", None)


def test_a_short_term_memory_expires_from_snapshots_too(client):
    assert client.memories.remember("The lift is out", kind="short_term").expires_at
    client.memories.remember("The door is open", kind="short_term", ttl_seconds=0.3)
    snapshot = client.snapshots.take()
    until(lambda: not client.memories.recall("door").items)
    assert contents(client.snapshots.memories(snapshot.id)) == ["The lift is out"]


def test_the_notes_file_is_recalled_as_it_is_now(roundel, client):
    (note,) = client.memories.recall("invoice").items
    assert (note.source, note.kind) == ("AGENTS.md, Conventions, lines 1-3", "long_term")
    assert refusal(lambda: client.memories.delete(note.id)).code == "memory_is_a_note"
    roundel.write({"AGENTS.md": "Invoices are numbered by year."})
    assert contents(client.memories.recall("invoice")) == ["Invoices are numbered by year."]


def test_a_snapshot_is_compared_restored_and_undone(client, stranger):
    for id in "abc":
        client.memories.remember(f"first {id}", id=id)
    snapshot = client.snapshots.take("Monday", id="monday")
    client.memories.remember("second a", id="a")
    client.memories.delete("b")
    client.memories.remember("first d", id="d")
    assert client.snapshots.take(id="monday") == snapshot
    changes = [(each.id, each.change) for each in client.snapshots.compare("monday")]
    assert changes == [("a", "changed"), ("b", "removed"), ("d", "added")]
    assert refusal(lambda: stranger.snapshots.restore("monday")).code == "snapshot_not_found"

    restored = client.snapshots.restore("monday")
    assert (restored.added, restored.removed, restored.changed) == (1, 1, 1)
    assert sorted(contents(client.memories.recall("first second"))) == ["first a", "first b", "first c"]
    assert [(each.id, each.change) for each in client.snapshots.compare("monday", restored.undo)] == changes
    assert client.snapshots.restore("monday").undo is None
    client.snapshots.restore(restored.undo)
    assert sorted(contents(client.memories.list())) == ["first c", "first d", "second a"]


def test_an_export_moves_to_another_workspace_whole_or_not_at_all(roundel, client):
    kept = [client.memories.remember(text, id=id) for id, text in (("a", "café\u2028\x00"), ("b", "tea"))]
    export, other = client.snapshots.export(client.snapshots.take().id), in_a_new_workspace(roundel)
    other.memories.remember("ours")
    assert "promises 2 memories" in refusal(lambda: other.snapshots.import_(export.rsplit(b"\n", 2)[0])).detail
    assert "Line 3 is not a memory" in refusal(lambda: other.snapshots.import_(export[:-9])).detail
    imported = other.snapshots.import_(export.decode().replace("\n", "\r\n").encode("utf-16"))
    assert (list(other.snapshots.list()), contents(other.memories.list())) == ([imported], ["ours"])
    other.snapshots.restore(imported.id)
    assert list(other.memories.list()) == kept[::-1]


def test_what_is_deleted_stays_only_in_snapshots_that_people_took(roundel, client):
    for id in ("held-1", "purged-1"):
        client.memories.remember(id, id=id)
    snapshot = client.snapshots.take()
    client.memories.remember("unheld-1", id="unheld-1")
    take_for_run(roundel, client, "its")
    for id in ("held-1", "purged-1", "unheld-1"):
        client.memories.delete(id, purge=id == "purged-1")
    assert [stored(roundel, f'"{id}"') for id in ("held-1", "purged-1", "unheld-1")] == [1, 0, 0]
    client.snapshots.delete(snapshot.id)
    assert stored(roundel, '"held-1"') == 0


def test_only_the_newest_snapshots_of_runs_are_kept(roundel, client, monkeypatch):
    client.snapshots.take(id="mine")
    for id in ("one", "two", "three", "two"):
        client.memories.remember(f"thinned {id}", id="same")
        take_for_run(roundel, client, id)
    monkeypatch.setattr(snapshots, "MAX_RUN_SNAPSHOTS", 2)
    directly(roundel, lambda database: snapshots_on(database).prune())
    assert [each.id for each in client.snapshots.list()] == ["three", "two", "mine"]
    assert (stored(roundel, "thinned one"), contents(client.snapshots.memories("two"))) == (0, ["thinned two"])


def test_a_run_is_told_its_own_starters_preferences_and_no_others(client):
    mine = client.memories.remember("Write reports in French", kind="preferences")
    client.memories.remember("Write reports in Polish", kind="preferences", owner="Bo")
    shared = client.memories.remember("Reports are due in May", kind="decisions", owner="Bo")
    run = client.runs.start(agent("plain", tools=[], memory=True), "Write the report").wait(60)
    (found,) = (event for event in run.events() if event.type == "memory.completed")
    assert [each["source"] for each in found.data["passages"]] == [mine.id, shared.id]


def test_a_viewer_reads_and_changes_nothing(roundel):
    viewer = Client(roundel.url, roundel.key("viewer")["key"])
    assert list(viewer.graph.search("nothing")) == contents(viewer.memories.recall("nothing")) == []
    for act in (lambda: viewer.memories.remember("x"), viewer.snapshots.take, lambda: viewer.snapshots.restore("x")):
        assert refusal(act).status == 403


def test_documents_are_joined_by_what_they_name(client, stranger):
    ingest(client, billing=BILLING, ledger=LEDGER, outage=OUTAGE, lunch="We eat at Luigi.")
    (ledger,) = client.graph.search("ls", type="concept")
    assert (ledger.name, ledger.aliases, ledger.sources) == ("Ledger Service", ("LS",), 3)
    assert {"Night Desk", "Postgres", "ERR_4012"} <= set(names(client.graph.neighbours("ledger services")))
    path = client.graph.path("Alice Smith", "night desk")
    assert (names(path)[0], names(path)[2:]) == ("Alice Smith", ["Ledger Service", "Night Desk"])
    assert [{e.source, e.target} for e in path.edges] == [{path.nodes[n].id, path.nodes[n + 1].id} for n in range(3)]
    assert names(client.graph.path("Luigi", "Postgres")) == []
    assert "Postgres" not in names(client.graph.neighbours("ERR_4012"))
    assert "Postgres" in names(client.graph.context("Why do I get ERR_4012?\x00"))
    assert names(client.graph.search(type="task")) == ["move Postgres to Frankfurt"]
    assert "Did you mean 'Night Desk'" in refusal(lambda: client.graph.neighbours("Night Dusk")).detail
    assert refusal(lambda: stranger.graph.neighbours(ledger.id)).code == "node_not_found"


def test_a_document_that_goes_takes_what_came_from_it_alone(client):
    ingest(client, billing=BILLING, ledger=LEDGER, outage=OUTAGE)
    assert client.graph.summary().documents == 3
    ingest(client, ledger="It is now in Dublin.")
    assert names(client.graph.search("Postgres Dublin")) == ["Dublin"]
    assert [(node.aliases, node.sources) for node in client.graph.search("Ledger Service", type="concept")] == [((), 1)]
    client.documents.delete("billing", collection="docs")
    assert names(client.graph.search("Alice ERR_4012 desk")) == ["Night Desk"]
    client.http.delete("/v1/collections/docs").raise_for_status()
    assert names(client.graph.search()) == []


def test_a_run_that_used_memory_joins_the_graph_until_it_is_erased(roundel, client):
    ingest(client, billing=BILLING)
    unrelated = client.runs.start(agent("plain", tools=[]), "Look at Geneva Office").wait(60)
    informed = client.runs.start(agent("plain", tools=[], memory=True), "Explain ERR_4012").wait(60)
    keeper = client.runs.start(team(call("remember", content="Oslo pays late"), {"review": "Chase Oslo?"})).wait(60)
    client.reviews.decide(until(lambda: list(client.reviews.list(run=keeper.id)))[0].id, "reject")
    assert (unrelated.status, informed.status) == ("succeeded", "succeeded")
    until(lambda: client.graph.summary().runs == 2)
    (found,) = (event for event in informed.events() if event.type == "memory.completed")
    assert any(each["kind"] == "graph" and "Payment Gateway" in each["text"] for each in found.data["passages"])
    assert {"Explain ERR_4012", "ERR_4012", "Zurich Office"} <= set(names(client.graph.neighbours(informed.id)))
    assert names(client.graph.search("Geneva")) == []
    assert {"decision", "error", "person"} <= {node.type for node in client.graph.neighbours(keeper.id).nodes}
    assert contents(client.memories.list(run=keeper.id)) == ["Oslo pays late"]

    snapshot = client.snapshots.take()
    for run in (keeper, informed, keeper):
        assert run.wait(60).erase().status == "done"
    assert (stored(roundel, "Oslo"), client.snapshots.get(snapshot.id).memories) == (0, 0)
    assert names(client.graph.search("Oslo Zurich Explain ERR_4012")) == ["ERR_4012"]


async def test_the_async_client_does_the_same(roundel, client):
    async with AsyncClient(roundel.url, KEY, client.name) as other:
        kept = await asyncio.gather(*(other.memories.remember(f"version {n}", id="one") for n in range(5)))
        imported = await other.snapshots.import_(await other.snapshots.export((await other.snapshots.take()).id))
        (only,) = [each async for each in other.snapshots.memories(imported.id)]
        assert only in kept and (await other.graph.summary()).documents == 0


@pytest.mark.long
def test_the_commands(roundel):
    def said(*arguments, **options):
        done = roundel.cli("memory", *arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    kept = json.loads(said("remember", "-", "--tag", "ops", "--json", input="Pagers\x1b[2J\x9b rotate"))
    assert "Pagers\\u001b[2J" in said("recall", "pager", "--tag", "ops")
    said("snapshots", "take", "before")
    (roundel.project / "before.jsonl").write_text(said("snapshots", "export", "before"))
    said("forget", kept["id"], "--purge")
    imported = json.loads(said("snapshots", "import", "before.jsonl", "--json"))["id"]
    assert "removed" in said("snapshots", "compare", imported)
    assert "1 added" in said("snapshots", "restore", imported)
    assert json.loads(said("list", "--json")) == [kept]
    ingest(roundel, billing=BILLING)
    assert "Payment Gateway (concept)" in said("graph", "neighbours", "alice smith")


@pytest.mark.long
def test_a_model_adds_to_the_rules_and_its_failure_is_told(deploy):
    graph = {
        "nodes": [{"name": "the reconciler", "aliases": ["recon"]}, {"name": "Jo", "type": "Person"}],
        "edges": [{"source": "jo", "relation": "Looks after", "target": "recon"}],
    }
    rules = [
        {"when": {"last.text": {"$contains": "recon"}}, "text": f"```json\n{json.dumps(graph)}\n```"},
        {"text": "?"},
    ]
    models = {"reader": {"provider": "rules", "rules": rules}, "plain": script("Done.")}
    roundel = deploy("dev", configuration={"models": models, "memory": {"graph": {"model": "reader", "runs": "all"}}})
    client = roundel.client
    ingest(roundel, good="jo looks after recon")
    until(lambda: client.graph.summary().pending == 0)
    path = client.graph.path("Jo", "recon")
    assert ([(n.type, n.name) for n in path.nodes], [e.relation for e in path.edges]) == (
        [("person", "Jo"), ("concept", "the reconciler")],
        ["looks_after"],
    )
    run = roundel.run(agent("plain", tools=[]), "Look at Geneva Office")
    assert "did not answer with a graph" in until(lambda: client.graph.summary().last_error)
    assert "Geneva Office" in names(client.graph.neighbours(run.id))


@pytest.mark.long
def test_with_an_embedder_memories_are_found_by_meaning_after_a_restart(deploy):
    roundel = deploy("dev", configuration={"memory": {"embedder": {"model": "Xenova/all-MiniLM-L6-v2"}}})
    for text in ("Dana is allergic to peanuts", "Servers restart on Sunday", "The car is parked behind the bank"):
        roundel.client.memories.remember(text)
    until(lambda: not roundel.sql("SELECT FROM roundel.memories WHERE vector IS NULL"), 150)
    roundel.restart()
    found = roundel.client.memories.recall("which foods must we avoid")
    assert (contents(found), found.note) == (["Dana is allergic to peanuts"], "")
