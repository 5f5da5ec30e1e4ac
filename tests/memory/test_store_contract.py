import pytest

from roundel_memory.stores.pgvector import Pgvector
from roundel_store.database import Database
from tests.support.deployment import new_database
from tests.support.store_contract import SPACE, StoreContract


@pytest.fixture(scope="module")
def url(shared_postgres):
    return new_database(shared_postgres)


class TestPgvector(StoreContract):
    @pytest.fixture
    async def connect(self, url):
        database = Database(url)
        await database.open()
        await database.rows("CREATE SCHEMA IF NOT EXISTS roundel")
        await Pgvector(database).drop(SPACE)
        yield lambda: Pgvector(database)
        database.close()
