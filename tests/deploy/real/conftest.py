import pytest

from tests.deploy.real.image import Image
from tests.deploy.real.site import Site
from tests.support.fake_embeddings import by_words, fake_embeddings


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    return Image(tmp_path_factory.mktemp("image"))


@pytest.fixture(scope="session")
def embedder():
    with fake_embeddings(by_words) as server:
        yield server.config


@pytest.fixture
def site(image, tmp_path):
    with Site(image, tmp_path) as site:
        yield site
