import shutil

import pytest

from roundel_stack import Nats, Postgres


@pytest.fixture(scope="session")
def new_database(tmp_path_factory):
    """A stopped Postgres's folder. Copying it is quicker than initdb."""
    postgres = Postgres(tmp_path_factory.mktemp("new-database"))
    postgres.start()
    postgres.stop()
    return postgres.folder


@pytest.fixture
def postgres(tmp_path, new_database):
    server = Postgres(shutil.copytree(new_database, tmp_path / "postgres"))
    yield server
    server.stop()


@pytest.fixture
def bus(tmp_path):
    server = Nats(tmp_path / "nats")
    yield server
    server.stop()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/roundel"
