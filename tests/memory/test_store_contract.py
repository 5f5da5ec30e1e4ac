import pytest

from roundel_memory.stores import pgvector
from roundel_memory.stores.contract import Point
from roundel_memory.stores.pgvector import Pgvector
from roundel_store.database import Database
from tests.support.deployment import new_database
from tests.support.store_contract import SIZE, SPACE, StoreContract


@pytest.fixture(scope="module")
def url(shared_postgres):
    return new_database(shared_postgres)


@pytest.fixture
async def database(url):
    database = Database(url)
    await database.open()
    await database.rows("CREATE SCHEMA IF NOT EXISTS roundel")
    await Pgvector(database).drop(SPACE)
    yield database
    database.close()


class TestPgvector(StoreContract):
    @pytest.fixture(params=["exactly", "by its index"])
    def connect(self, request, database, monkeypatch):
        if request.param == "by its index":
            monkeypatch.setattr(pgvector, "_SMALL_BYTES", 0)
        return lambda: Pgvector(database)


async def test_a_small_collection_is_searched_without_the_index(database, monkeypatch):
    """Among many equal vectors the index misses the nearest, but only in some of its random builds."""
    monkeypatch.delattr(Pgvector, "_approximately")
    store, axes = Pgvector(database), [[float(nth == axis) for nth in range(SIZE)] for axis in range(4)]
    await store.create(SPACE)
    await store.upsert(SPACE, [Point(nth + 1, nth + 1, axes[nth // 300]) for nth in range(1200)])
    for group, axis in enumerate(axes):
        assert [(match.id - 1) // 300 for match in await store.search(SPACE, axis, 300)] == [group] * 300
