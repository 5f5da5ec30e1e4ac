import pytest

from tests.store.logs import opened


@pytest.fixture
async def log(database_url):
    async with opened(database_url) as log:
        yield log
