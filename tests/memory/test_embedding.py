"""Real models on ONNX Runtime, and what happens when the embedder or pgvector changes or is missing."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from roundel import Client
from roundel.errors import ApiError
from roundel_contracts.memory_settings import EmbedderConfig, LocalModel
from roundel_memory.embedding.contract import EmbedderError
from roundel_memory.embedding.local import LocalEmbedder
from tests.support.deployment import KEY, inserts_held, sql
from tests.support.fake_embeddings import by_words, fake_embeddings
from tests.support.waiting import until

EXAMPLE = Path(__file__).parents[2] / "examples/docs-qa"
MINILM = "Xenova/all-MiniLM-L6-v2"

OWN_PACKAGE = {
    "own.py": """
class Lengths:
    def __init__(self, config, project):
        self.scale = config.options["scale"]

    async def embed(self, texts):
        return [[self.scale, len(text)] for text in texts]

async def worst_first(finder, search):
    return (await finder.find(search.query, search.limit))[::-1]
""",
    "own-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: own\nVersion: 1\n",
    "own-1.dist-info/entry_points.txt": (
        "[roundel.embedders]\nlengths = own:Lengths\n[roundel.retrievers]\nworst_first = own:worst_first\n"
    ),
}


@pytest.fixture
def embedder():
    with fake_embeddings(by_words) as server:
        yield server


def reconfigure(roundel, **memory):
    roundel.write({"roundel.yaml": json.dumps({"memory": memory})})
    (service,) = roundel.of("memory")
    service.kill()
    service.start().ready()


async def test_a_local_model_puts_like_meanings_near_and_takes_any_text(tmp_path):
    model = LocalEmbedder(EmbedderConfig(model=MINILM), tmp_path)
    question, answer, other, _ = await model.embed(["money back", "a full refund", "red tulips", "\0 語 " * 10_000])
    near, far = (sum(a * b for a, b in zip(question, each, strict=True)) for each in (answer, other))
    assert len(question) == 384 and near > 2 * far


@pytest.mark.parametrize(
    ("model", "cause"), [("./absent", "no folder"), ("empty", "has no onnx/model.onnx"), ("broken", "cannot be loaded")]
)
def test_a_bad_model_folder_is_named(tmp_path, model, cause):
    for folder in ("empty", "broken"):
        (tmp_path / folder).mkdir()
    for name in ("model.onnx", "tokenizer.json"):
        (tmp_path / "broken" / name).write_text("nonsense")
    with pytest.raises(EmbedderError, match=cause):
        LocalEmbedder(EmbedderConfig(model=model), tmp_path)


@pytest.mark.long
def test_a_cross_encoder_puts_the_answer_above_a_passage_that_repeats_the_question(deploy, tmp_path):
    from tests.support.cross_encoder import export

    reranker = LocalModel(model=str(export(tmp_path / "reranker"))).model_dump()
    library = deploy("gateway", "memory", configuration={"memory": {"reranker": reranker}}).client.documents
    texts = {"echo": "Many people in Berlin like live music.", "answer": "Berlin has 3,520,031 registered inhabitants."}
    library.add({"id": id, "text": text} for id, text in texts.items())
    best = [library.search("How many people live in Berlin?", rerank=it, limit=1).items[0] for it in (False, True)]
    assert [hit.document for hit in best] == ["echo", "answer"]


@pytest.mark.long
def test_the_example_answers_with_citations(deploy):
    files = {str(it.relative_to(EXAMPLE)): it.read_text() for it in EXAMPLE.glob("[!.]*/*.*")}
    roundel = deploy("dev", files=files | {"roundel.yaml": (EXAMPLE / "roundel.yaml").read_text()})
    assert roundel.cli("memory", "ingest", "handbook", "-c", "handbook").returncode == 0
    answer = roundel.run("quote", "Can I get my money back?").output
    assert "refunded in full" in answer and "[handbook/refunds.md, Refunds > Who is refunded" in answer
    (context,) = roundel.events(roundel.run("librarian", "What does ERR_4012 mean?"), "memory.completed")
    assert context["data"]["passages"][0]["source"] == "handbook/errors.csv"


@pytest.mark.long
def test_a_collection_takes_its_first_embedder_and_refuses_another(deploy, embedder):
    roundel = deploy("gateway", "memory")
    library, documents = roundel.client.documents, [{"id": "a", "text": "car"}]
    assert "No embedder" in library.add(documents).note
    hits = library.search("car")
    assert (len(hits.items), hits.mode, "No embedder" in hits.note) == (1, "keyword", True)
    reconfigure(roundel, embedder=embedder.config)
    assert "Ingest them again" in library.search("car").note
    assert library.add(documents).documents[0].status == "replaced"
    assert len(library.search("automobile").items) == 1
    reconfigure(roundel, embedder=embedder.config | {"model": "another"})
    for action in (lambda: library.add(documents), lambda: library.search("car")):
        with pytest.raises(ApiError, match="was embedded by openai-compatible:fake"):
            action()
    assert len(library.search("car", mode="keyword").items) == 1


@pytest.mark.long
def test_where_pgvector_cannot_be_had_keyword_search_works_and_vector_search_says_why(deploy, database_url, embedder):
    role = f"plain_{secrets.token_hex(4)}"
    sql(database_url, f"CREATE ROLE {role}")
    name = sql(database_url, "SELECT current_database()")[0][0]
    sql(database_url, f"ALTER DATABASE {name} OWNER TO {role}")
    sql(database_url, f"ALTER DATABASE {name} SET role = {role}")
    configuration = {"memory": {"embedder": embedder.config}}
    library = deploy("gateway", "memory", database_url=database_url, configuration=configuration).client.documents
    library.add([{"text": "car"}])
    hits = library.search("car")
    assert (len(hits.items), hits.mode, "pgvector" in hits.note) == (1, "keyword", True)
    with pytest.raises(ApiError, match="pgvector"):
        library.search("car", mode="vector")


@pytest.mark.long
def test_a_crash_in_mid_ingest_leaves_the_old_document_and_in_the_end_no_stray_vector(deploy, embedder):
    configuration = {"memory": {"embedder": embedder.config}}
    roundel = deploy("gateway", "memory", configuration=configuration)
    library, (gateway, memory) = roundel.client.documents, roundel.processes
    library.add([{"id": "a", "text": "old car"}])
    new = [{"id": "a", "text": "\n\n".join(["new car " * 140] * 120)}]
    with ThreadPoolExecutor() as pool, inserts_held(roundel.database_url, "roundel.untold_changes") as waiting:
        pool.submit(Client(roundel.url, KEY, retry_seconds=0).documents.add, new)
        until(waiting)
        memory.kill()
        gateway.kill()
    roundel.restart()
    for mode in ("keyword", "vector", "hybrid"):
        assert [hit.text for hit in library.search("new car", mode=mode).items] == ["old car"]
    ((table,),) = roundel.sql("SELECT tablename FROM pg_tables WHERE tablename ~ '^roundel_'")
    assert len(roundel.sql(f"SELECT FROM roundel.{table}")) > 100
    roundel.sql("UPDATE roundel.stray_vectors SET due = now()")
    until(lambda: len(roundel.sql(f"SELECT FROM roundel.{table}")) == 1)


@pytest.mark.long
def test_an_embedder_and_a_retriever_of_ones_own(deploy, tmp_path):
    (tmp_path / "own-1.dist-info").mkdir()
    for name, text in OWN_PACKAGE.items():
        (tmp_path / name).write_text(text)
    configuration = {"memory": {"embedder": {"provider": "lengths", "model": "v1", "options": {"scale": 5}}}}
    roundel = deploy("gateway", "memory", configuration=configuration, environment={"PYTHONPATH": str(tmp_path)})
    roundel.client.documents.add([{"id": "short", "text": "ab"}, {"id": "long", "text": "a" * 40}])
    hits = roundel.client.documents.search("xy", mode="vector", retriever="worst_first")
    assert [hit.document for hit in hits.items] == ["long", "short"]
