from contextlib import ExitStack

import pytest

from roundel_stack import Stack
from tests.support.deployment import Deployment, new_database


@pytest.fixture(scope="session")
def shared_postgres(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("postgres"), nats=False) as stack:
        yield stack.postgres


@pytest.fixture
def own_postgres(tmp_path):
    """A Postgres for a test that stops it."""
    with Stack(tmp_path / "postgres", nats=False) as stack:
        yield stack.postgres


@pytest.fixture
def database_url(shared_postgres):
    return new_database(shared_postgres)


def _deployments(tmp_path_factory, shared_postgres):
    with ExitStack() as cleanup:

        def deploy(*services, database_url=None, **options):
            folder, url = tmp_path_factory.mktemp("roundel"), database_url or new_database(shared_postgres)
            deployment = cleanup.enter_context(Deployment(folder, url, **options))
            deployment.start(*services)
            return deployment

        yield deploy


@pytest.fixture
def deploy(tmp_path_factory, shared_postgres):
    """Starts the named services, each as a process, or "dev" for all in one."""
    yield from _deployments(tmp_path_factory, shared_postgres)


@pytest.fixture(scope="module")
def deploy_for_module(tmp_path_factory, shared_postgres):
    yield from _deployments(tmp_path_factory, shared_postgres)
