"""`make test-stores`: Qdrant, Chroma and Milvus in their embedded modes, and Pinecone's client against a fake."""

import pytest

from roundel_contracts.entry_points import EntryPointGroup
from roundel_memory.backends import load_entry_point
from roundel_memory.stores.contract import Address, Point, Space, StoreFailed
from tests.stores.fake_pinecone import KEY, fake_pinecone
from tests.support.fake_embeddings import by_words, fake_embeddings
from tests.support.store_contract import SIZE, SPACE, StoreContract

EMBEDDED = ["qdrant", "chroma", "milvus"]


def adapter(name, **address):
    return load_entry_point(EntryPointGroup.VECTOR_STORES, name)(Address(**address))


class TestEmbedded(StoreContract):
    @pytest.fixture(params=EMBEDDED)
    def connect(self, request, tmp_path):
        return lambda: adapter(request.param, path=str(tmp_path / "my vectors"))


class TestPinecone(StoreContract):
    @pytest.fixture
    def connect(self):
        with fake_pinecone(SIZE) as url:
            yield lambda: adapter("pinecone", url=url, api_key=KEY)


@pytest.mark.parametrize("name", [*EMBEDDED, "pinecone"])
async def test_a_store_with_no_address_says_what_to_give(name):
    with pytest.raises(StoreFailed, match="`url` or a `path`"):
        await adapter(name).search(SPACE, [1.0] * SIZE, 1)


@pytest.mark.parametrize("name", EMBEDDED)
async def test_a_store_that_cannot_open_fails_and_does_not_find_nothing(name, tmp_path):
    (tmp_path / "file").touch()
    store = adapter(name, path=str(tmp_path / "file"))
    with pytest.raises(StoreFailed, match=f"{name.title()} failed"):
        await store.search(SPACE, [1.0] * SIZE, 1)
    (tmp_path / "file").unlink()
    assert await store.search(SPACE, [1.0] * SIZE, 1) == []
    await store.close()


async def test_pinecone_names_a_wrong_key_and_an_index_of_another_size():
    with fake_pinecone(8) as url:
        with pytest.raises(StoreFailed, match="Invalid API key"):
            await adapter("pinecone", url=url, api_key="wrong").create(SPACE)
        with pytest.raises(StoreFailed, match=r"has 8 dimensions .* Make one with 16"):
            await adapter("pinecone", url=url, api_key=KEY).create(SPACE)


async def test_long_vectors_reach_pinecone_in_requests_that_it_takes():
    space, vector = Space("acme", "long", 3072), [3072**-0.5] * 3072
    with fake_pinecone(3072) as url:
        store = adapter("pinecone", url=url, api_key=KEY)
        await store.upsert(space, [Point(id, id, vector) for id in range(1, 65)])
        assert len(await store.search(space, vector, 100)) == 64


@pytest.mark.parametrize("name", EMBEDDED)
def test_roundel_searches_and_deletes_through_it(name, deploy):
    with fake_embeddings(by_words) as server:
        memory = {"embedder": server.config, "store": {"provider": name, "path": "vectors"}}
        documents = deploy("dev", configuration={"memory": memory}).client.documents
        assert not documents.add([{"id": "car", "text": "car"}, {"id": "tea", "text": "tea"}]).failed
        assert documents.search("automobile", mode="vector").items[0].document == "car"
        documents.delete("car")
        assert [hit.document for hit in documents.search("automobile", mode="vector").items] == ["tea"]
