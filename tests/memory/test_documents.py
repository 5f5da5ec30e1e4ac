"""Documents, search and agents' context in the running product, with an embedder on loopback."""

import json
import random
from collections import Counter

import pytest

from roundel import AsyncClient, Client, IngestionFailed
from roundel.errors import ApiError
from roundel_memory.ranking import idf, term_weight
from roundel_memory.stores.contract import Space
from roundel_memory.terms import terms
from tests.attachments.samples import picture
from tests.support.deployment import KEY, agent, call, script, team
from tests.support.fake_embeddings import by_words, fake_embeddings

SECRET = "sk-of-the-embedder"
MODELS = {
    "quiet": script("Done."),
    "searcher": script([call("search_documents", query="warranty", collection="manual")], "Done."),
}


def bm25(query, texts):
    """The plain way, to hold the packed postings against."""
    scores, mean_length = [0.0] * len(texts), sum(map(len, texts)) / (len(texts) or 1)
    counts = [Counter(text) for text in texts]
    for term in set(query):
        having = [nth for nth, count in enumerate(counts) if term in count]
        weight = idf(len(having), len(texts))
        for nth in having:
            scores[nth] += weight * term_weight(counts[nth][term], len(texts[nth]), mean_length)
    return scores


@pytest.fixture(scope="module")
def embedder():
    with fake_embeddings(by_words) as server:
        yield server


@pytest.fixture(scope="module")
def roundel(deploy_for_module, embedder):
    configuration = {
        "models": MODELS,
        "memory": {"embedder": embedder.config | {"api_key_env": "EMBEDDER_KEY"}},
        "permissions": {"tools": {"remember": "allow"}},
    }
    deployment = deploy_for_module("dev", configuration=configuration, environment={"EMBEDDER_KEY": SECRET})
    yield deployment
    assert deployment.logged("error") == []


@pytest.fixture
def library(roundel):
    return roundel.client.documents


def add(library, collection, **texts):
    return library.add([{"id": id, "text": text} for id, text in texts.items()], collection)


def found(library, query, collection, mode="keyword", **options):
    return [hit.document for hit in library.search(query, collection=collection, mode=mode, **options).items]


def refusal(action):
    with pytest.raises(ApiError) as raised:
        action()
    return raised.value


def vectors(roundel):
    tables = roundel.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'roundel' AND tablename ~ '^roundel_'")
    return sum(roundel.sql(f"SELECT count(*) FROM roundel.{table}")[0][0] for (table,) in tables)


def test_hybrid_search_finds_by_word_and_by_meaning(library, embedder):
    add(library, "fused", meaning="car", word="automobile " + "filler " * 50, neither="tulips")
    assert found(library, "automobile", "fused") == ["word"]
    assert found(library, "automobile", "fused", "vector")[0] == "meaning"
    assert found(library, "automobile", "fused", "hybrid") == ["word", "meaning", "neither"]
    assert (embedder.last["path"], embedder.last["authorization"]) == ("/v1/embeddings", f"Bearer {SECRET}")


def test_scores_are_bm25_after_any_replacing_and_deleting(library):
    dice, words = random.Random(1), [f"w{n}" for n in range(60)]

    def text():
        return " ".join(dice.choices(words, [1 / n for n in range(1, 61)], k=dice.randint(3, 30)))

    texts = {f"d{n}": text() for n in range(530)}  # More than a block of postings.
    add(library, "exact", **texts)
    changed = {id: text() for id in dice.sample(sorted(texts), 60)}
    add(library, "exact", **changed)
    texts |= changed
    for id in ("d0", "d511", "d529"):
        library.delete(id, "exact")
        del texts[id]
    for query in ("w0", "w3 w40 w59", "w59"):
        scores = dict(zip(texts, bm25(terms(query), [terms(each) for each in texts.values()]), strict=True))
        hits = library.search(query, collection="exact", mode="keyword", limit=100).items
        assert [hit.score for hit in hits] == pytest.approx(sorted(filter(None, scores.values()))[::-1][:100])
        assert [hit.score for hit in hits] == pytest.approx([scores[hit.document] for hit in hits])


def test_a_document_is_replaced_and_deleted_everywhere_and_the_log_holds_no_text(roundel, library):
    before, id = vectors(roundel), "a/b c?.md"
    texts = ("old zebra", "old zebra", "new giraffe")
    assert [add(library, "life", **{id: text}).documents[0].status for text in texts] == [
        "created", "unchanged", "replaced",
    ]  # fmt: skip
    assert (found(library, "zebra", "life"), found(library, "giraffe", "life")) == ([], [id])
    assert [each.text for each in library.get(id, "life").passages] == ["new giraffe"]
    assert vectors(roundel) == before + 1
    library.delete(id, "life")
    assert (found(library, "giraffe", "life", "hybrid"), vectors(roundel)) == ([], before)
    assert roundel.sql("SELECT FROM roundel.postings WHERE term IN ('zebra', 'giraff')") == []
    assert refusal(lambda: library.delete(id, "life")).code == "document_not_found"
    add(library, "life", other="okapi")
    library.delete_collection("life")
    assert (vectors(roundel), refusal(lambda: found(library, "okapi", "life")).code) == (before, "collection_not_found")
    log = roundel.http.get("/v1/events", params={"type": "document.*", "limit": 10_000})
    types = [
        each["type"].removeprefix("document.") for each in log.json()["items"] if each["data"]["collection"] == "life"
    ]
    assert types == ["ingested", "ingested", "deleted", "ingested", "collection_deleted"]
    assert "giraffe" not in log.text


def test_text_in_any_script_is_found_and_a_query_has_no_syntax(library):
    texts = {
        "fr": "Le café de la Résidence", "zh": "我们的退款政策是三十天", "ja": "返品ポリシーについて",
        "code": "It fails with ERR_4012 in parseHeader", "near": "err 4012 err 4012 and more words to fill it",
        "odd": f"nul\0byte \ud800 {SECRET}",
    }  # fmt: skip
    library.add([{"id": id, "text": text, "title": "\0", "metadata": {"k": "\0"}} for id, text in texts.items()], "any")
    asked = {
        "CAFE residence": "fr",
        "退款": "zh",
        "ポリシー": "ja",
        "err_4012": "code",
        "header": "code",
        "nul\0": "odd",
    }
    assert {query: found(library, query, "any")[0] for query in asked} == asked
    assert found(library, "\"café' & !(:* OR -- \\", "any", filter={"k": "\0"}) == ["fr"]
    assert SECRET not in library.get("odd", "any").passages[0].text


FACETS = {
    "a": {"year": 2024, "tags": ["x", "y"], "by": {"team": "ops"}, "open": True},
    "b": {"year": "2020", "tags": "xylophone", 'odd "key"': 1.5},
    "c": {"year": None, "day": "2026-03-01", "size": "9"},
}


@pytest.mark.parametrize(
    ("condition", "ids"),
    [
        ({"year": 2020}, "b"),
        ({"year": "2024", "open": True, "by.team": "ops"}, "a"),
        ({"year": {"$gt": 2000, "$lte": "2020"}}, "b"),
        ({"year": {"$ne": 2024}}, "bc"),
        ({"year": {"$in": [2020, None]}}, "bc"),
        ({"year": {"$in": []}}, ""),
        ({"year": {"$exists": True}}, "ab"),
        ({"day": {"$gte": "2026", "$lt": "2027"}}, "c"),
        ({"size": {"$gt": "10"}}, ""),
        ({"tags": "x"}, "a"),
        ({"tags": {"$contains": "lop"}}, "b"),
        ({"tags": {"$nin": ["y"]}}, "bc"),
        ({"$or": [{'odd "key"': 1.5}, {"by.team": {"$regex": "^o.s$"}}]}, "ab"),
        ({"$not": {"year": {"$lt": 2022}}}, "ac"),
    ],
)
def test_a_filter(library, condition, ids):
    library.add([{"id": id, "text": "report", "metadata": metadata} for id, metadata in FACETS.items()], "facets")
    assert "".join(sorted(found(library, "report", "facets", "hybrid", filter=condition))) == ids


def test_a_rare_filter_fills_its_page_though_others_match_better(library):
    texts = ["pump"] * 297 + ["pump and much else besides"] * 3
    library.add([{"id": n, "text": text, "metadata": {"rare": n >= 297}} for n, text in enumerate(texts)], "rare")
    for mode in ("keyword", "vector", "hybrid"):
        assert sorted(found(library, "pump", "rare", mode, filter={"rare": True}, limit=3)) == ["297", "298", "299"]


@pytest.mark.long
def test_a_wide_filter_fills_its_page_whether_or_not_the_best_pass_it(library):
    texts = {n: "pump" if n < 300 else f"pump and much else {'besides ' * (n % 7)}" for n in range(2400)}
    documents = [{"id": n, "text": text, "metadata": {"n": n, "kept": n % 8 > 0}} for n, text in texts.items()]
    library.add(documents, "wide")
    for mode in ("keyword", "vector", "hybrid"):
        best, poor = (
            [hit.metadata for hit in library.search("pump", collection="wide", mode=mode, filter=condition).items]
            for condition in ({"kept": True}, {"n": {"$gte": 300}})
        )
        assert [each["kept"] and each["n"] < 300 for each in best] == [True] * 10
        assert [each["n"] >= 300 for each in poor] == [True] * 10


def test_no_hits_for_any_reason_but_no_match_says_why(roundel, library):
    add(library, "silent", a="To be or not to be")
    for query, options, note in [
        ("to be", {}, "The query has only very common words"),
        ("be", {"filter": {"tem": "ops"}}, "No document passes the filter"),
        ("zebra", {}, ""),
    ]:
        hits = library.search(query, collection="silent", mode="keyword", **options)
        assert (hits.items, hits.note[: len(note) or None]) == ((), note)


def test_a_store_that_has_lost_its_vectors_fails_the_search(roundel, library):
    add(library, "lost", a="car")
    ((stream,),) = roundel.sql("SELECT stream FROM roundel.collections WHERE name = 'lost'")
    roundel.sql(f"DROP TABLE roundel.{Space('default', stream, 64).name}")
    answer = roundel.http.post("/v1/search", json={"query": "automobile", "collection": "lost"})
    library.delete_collection("lost")
    assert answer.status_code == 503 and "has none of the vectors of 'lost'" in answer.text


def test_bad_requests_name_their_cause(roundel, library):
    add(library, "strict", a="text")
    for options, cause in [
        ({"filter": {"a": {"$gte ": 1}}}, "Did you mean '$gte'"),
        ({"filter": {"a": [1]}}, "use $in"),
        ({"filter": {"a": {"$regex": "(?P<x>a)"}}}, "Postgres cannot use it"),
        ({"collection": "strikt"}, "Did you mean 'strict'"),
        ({"rewrites": ["other"]}, "Only the pattern multi_query"),
        ({"rerank": True}, "No reranker"),
        ({"retriever": "nope"}, "no retriever 'nope'"),
    ]:
        assert cause in str(refusal(lambda options=options: library.search("text", **options)))
    assert roundel.http.post("/v1/documents", json={"documents": [{"txt": "a"}]}).status_code == 422
    assert roundel.http.post("/v1/documents", files={"file": b"a"}, data={"metadata": "{"}).status_code == 422
    assert (
        roundel.http.post("/v1/documents", content=b"a", headers={"Content-Type": "application/zip"}).status_code == 400
    )
    viewer = roundel.http_as(roundel.key("viewer")["key"])
    assert viewer.post("/v1/documents", json={"documents": [{"text": "a"}]}).status_code == 403


def test_a_document_that_fails_is_reported_to_every_client_and_the_others_go_in(roundel, library):
    given = [{"id": "good", "text": "Tea."}, {"id": "blank", "text": " "}]
    with pytest.warns(IngestionFailed, match="1 of 2 documents were not added. blank: It is empty") as warned:
        assert [each.id for each in library.add(given, "partly").failed] == ["blank"]
    assert warned[0].filename == __file__
    with pytest.raises(IngestionFailed) as raised:
        library.upload({"a.txt": b"Jam.", "b.pdf": b""}, "partly", strict=True)
    assert [each.status for each in raised.value.result.documents] == ["created", "failed"]
    assert [each.id for each in library.list("partly")] == ["a.txt", "good"]
    bodies = ({"collection": "partly", "documents": documents} for documents in (given, given[:1]))
    answers = [roundel.http.post("/v1/documents", json=body) for body in bodies]
    assert [(each.status_code, each.json()["ok"]) for each in answers] == [(200, False), (200, True)]


def test_a_failing_embedder_fails_the_request_and_loses_nothing(roundel, library, embedder):
    add(library, "kept", a="first")
    embedder.refusals[:] = [(401, {"error": f"bad key {SECRET}"})] * 2
    for action in (lambda: add(library, "kept", a="second"), lambda: library.search("first", collection="kept")):
        assert "answered 401" in str(error := refusal(action)) and SECRET not in str(error)
    embedder.refusals[:] = [(429, {})]
    assert [hit.text for hit in library.search("first", collection="kept").items] == ["first"]


def test_patterns(library):
    long = "\n\n".join(f"Pump chapter {n}. " + "words " * 180 for n in range(3))
    add(library, "patterns", manual=long, valve="valve", **{f"note{n}": "pump " + "words " * 300 for n in range(8)})
    assert found(library, "tap", "patterns", pattern="multi_query", rewrites=["valve"]) == ["valve"]
    documents = found(library, "pump", "patterns", pattern="hierarchical", limit=20)
    assert len(set(documents)) == 5 and documents.count("manual") == 3
    assert found(library, "pump", "patterns", pattern="hierarchical", top_documents=1) == ["note0"]


@pytest.mark.long
def test_a_folder_goes_in_but_for_its_bad_files(roundel, library):
    roundel.write(
        {"docs/a/guide.md": "# Guide\n\n## Returns\n\nThirty days.", "docs/empty.txt": "", "docs/.env": "K=v"}
    )
    (roundel.project / 'docs/é "q".txt').write_text("Großes Fenster", encoding="utf-16")
    (roundel.project / "docs/bad.pdf").write_bytes(b"%PDF-1.4 nonsense")
    done = roundel.cli("memory", "ingest", "docs", "-c", "folder", "--metadata", "team=ops")
    assert done.returncode == 1 and "docs/empty.txt: It is empty" in done.stderr and "docs/bad.pdf: " in done.stderr
    assert [each.id for each in library.list("folder")] == ["docs/a/guide.md", 'docs/é "q".txt']
    printed = roundel.cli("memory", "search", "return", "--filter", "team=ops", "--limit", "1").stdout
    assert printed.startswith("docs/a/guide.md, Guide > Returns") and "Thirty days." in printed


async def test_the_async_client(roundel):
    async with AsyncClient(roundel.url, KEY) as client:
        await client.documents.upload({"a.txt": b"quokka"}, "async", metadata={"n": 1})
        (hit,) = (await client.documents.search("quokka", mode="keyword")).items
        assert (hit.collection, hit.document, hit.metadata) == ("async", "a.txt", {"n": 1})
        assert "async" in [each.name async for each in client.documents.collections()]


def test_an_agent_is_given_context_and_can_search(roundel, library):
    add(library, "manual", terms="The warranty lasts two years.", other="Tulips are red.")
    run = roundel.run(agent("searcher", memory={"collections": ["manual"], "limit": 1}), "How long is the warranty?")
    prompt = json.dumps(run.prompt(roundel.events(run, "model.requested")[0]["seq"]))
    assert "[document: terms" in prompt and "two years" in prompt and "Tulips" not in prompt
    assert "two years" in json.dumps(roundel.events(run, "tool.completed"))
    lost = roundel.run(agent("quiet", memory={"collections": ["nowhere"]}), "Anything")
    assert (lost.status, lost.error.code) == ("failed", "collection_not_found")


def test_context_has_no_base64(roundel, library):
    scan = picture()
    add(library, "pictures", logo=f"Our logo is {scan.url}")
    run = roundel.run(agent("quiet", memory={"collections": ["pictures"]}), "logo")
    prompt = json.dumps(run.prompt(roundel.events(run, "model.requested")[0]["seq"]))
    assert f"Our logo is [{len(scan.read_bytes())} bytes of image/png]" in prompt and scan.url[-60:] not in prompt


def test_a_researcher_takes_a_snapshot_and_packets_carry_what_it_found(roundel, library):
    add(library, "manual", terms="The warranty lasts two years.")
    roundel.client.definitions.apply([agent("quiet", [], name="worker")])
    roles = {"researcher": {"agent": "worker"}, "executor": {"agent": "worker"}}
    run = roundel.run({"name": "flow", "strategy": "pipeline", "roles": roles}, "warranty")
    assert run.status == "succeeded"
    assert "two years" in json.dumps(roundel.events(run, "handoff.created"))
    assert run.id in [each["run"] for each in roundel.http.get("/v1/snapshots").json()["items"]]


@pytest.mark.long
def test_what_a_run_remembers_is_recalled_after_a_restart_in_its_workspace_only(roundel, library):
    roundel.http.post("/v1/workspaces", json={"id": "other"})
    add(library, "private", a="The gate code is 7731.")
    assert roundel.run(team(call("remember", content="Ada's parrot is called Bix."))).status == "succeeded"
    roundel.restart()
    asking = team(call("recall", query="parrot"), call("search_documents", query="gate code"), strategy="parallel")
    ours, theirs = (
        json.dumps(Client(roundel.url, KEY, workspace).runs.start(asking).result())
        for workspace in ("default", "other")
    )
    assert "Bix" in ours and "7731" in ours
    assert "Bix" not in theirs and "7731" not in theirs


@pytest.mark.long
def test_the_operator_says_how_long_chunks_are(deploy):
    client, text = deploy("dev", configuration={"memory": {"chunk_chars": 200}}).client, "Some words. " * 6000
    client.documents.add([{"id": "text", "text": text}])
    client.documents.upload({"file.txt": text.encode()})
    for id in ("text", "file.txt"):
        assert 150 < max(len(each.text) for each in client.documents.get(id).passages) <= 250
