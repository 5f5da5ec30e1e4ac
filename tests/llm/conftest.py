import pytest

from tests.llm.server import serving


@pytest.fixture(scope="session")
def llama_url(tmp_path_factory):
    """Give it to `tests.llm.server.config`."""
    with serving(tmp_path_factory.mktemp("llama") / "server.log") as url:
        yield url
