from secrets import token_hex

import pytest

from roundel import Client
from tests.support.deployment import KEY, Deployment, new_database
from tests.support.web import Site


@pytest.fixture(scope="package")
def site():
    with Site() as site:
        yield site


@pytest.fixture(scope="package")
def roundel(tmp_path_factory, shared_postgres, site):
    """`dev` and a second gateway, for all of this folder. Each test has workspaces of its own."""
    environment = {"ROUNDEL_CORS_ORIGINS": "https://App.example:443/, http://localhost:3000"}
    folder, database = tmp_path_factory.mktemp("roundel"), new_database(shared_postgres)
    with Deployment(folder, database, {"http": {"allow": [site.place]}}, environment=environment) as roundel:
        roundel.second = roundel.start("dev", "gateway")[1].url
        yield roundel
        assert roundel.logged("error") == []


class Space:
    """A new workspace. `client` has the admin key."""

    def __init__(self, roundel, **options):
        self.roundel, self.id = roundel, f"w{token_hex(4)}"
        self.client = Client(roundel.url, KEY, self.id, retry_seconds=0)
        self.client.workspaces.create(self.id, **options)

    def key(self, principal, role=None, **options):
        return self.client.keys.create(principal, role, **options)

    def client_of(self, key, url=None):
        return Client(url or self.roundel.url, key.key, retry_seconds=0)

    def join(self, principal, role, **options):
        return self.client_of(self.key(principal, role, **options))


@pytest.fixture
def new_space(roundel):
    return lambda **options: Space(roundel, **options)


@pytest.fixture
def space(new_space):
    return new_space()
