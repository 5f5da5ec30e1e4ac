import pytest

from tests.protocols import shop
from tests.support.deployment import Deployment, new_database
from tests.support.fake_models import KEY_VARIABLE, FakeModel


@pytest.fixture(scope="package")
def model():
    """A fake model in Anthropic's format, which is the strictest about a conversation."""
    with FakeModel("anthropic", shop.answer, key="a-key-of-the-fake-model") as model:
        yield model


@pytest.fixture(scope="package")
def roundel(tmp_path_factory, shared_postgres, model):
    configuration = shop.CONFIGURATION | {"models": {"default": model.config()}}
    folder, database, environment = (
        tmp_path_factory.mktemp("shop"),
        new_database(shared_postgres),
        {KEY_VARIABLE: model.key},
    )
    with Deployment(folder, database, configuration, environment=environment) as roundel:
        roundel.start("dev")
        roundel.client.definitions.apply(shop.DEFINITIONS)
        yield roundel
        assert roundel.logged("error") == []


@pytest.fixture(scope="package")
def key(roundel):
    return roundel.key("member", "ada")["key"]
