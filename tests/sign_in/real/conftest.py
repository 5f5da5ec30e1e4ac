from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from roundel_stack.ports import free_port
from tests.console.browser.chromium import chromium
from tests.sign_in import project
from tests.sign_in.real.provider import SECRET, Provider
from tests.support.deployment import Deployment, Process, new_database

expect.set_options(timeout=20_000)


@pytest.fixture(scope="package")
def roundel(tmp_path_factory, shared_postgres):
    """`dev`, with its `provider`, and a second gateway at the `public` address."""
    folder, port = tmp_path_factory.mktemp("roundel"), free_port()
    public = f"http://127.0.0.1:{port}"
    with Provider(folder, public) as provider, ExitStack() as cleanup:

        def deploy(*services, **options):
            deployment = cleanup.enter_context(Deployment(folder, new_database(shared_postgres), **options))
            deployment.start(*services)
            return deployment

        environment = {"OIDC_SECRET": SECRET, "ROUNDEL_PUBLIC_URL": public}
        oidc = {"issuer": provider.url, "client_secret_env": "OIDC_SECRET"}
        roundel = project.start(deploy, "dev", environment=environment, **oidc)
        second = Process("gateway", folder, roundel.environment, port)
        roundel.processes.append(second.start())
        roundel.provider, roundel.public = provider, second.ready().url
        yield roundel
        assert roundel.logged("error") == []
        assert not any(SECRET in process.log.read_text() for process in roundel.processes)


@pytest.fixture
def provider(roundel):
    yield roundel.provider
    roundel.provider.set(down=False, refresh=True)


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def new_page(roundel, browser):
    """Pages in new profiles. An error in a script, or a breach of the console's policy, fails the test."""
    pages, mishaps = [], []

    def new_page():
        pages.append(page := browser.new_context(base_url=roundel.public).new_page())
        page.on("pageerror", lambda error: mishaps.append(error.stack))
        page.on("console", lambda said: "Content Security Policy" in said.text and mishaps.append(said.text))
        return page

    yield new_page
    for page in pages:
        page.context.close()
    assert mishaps == []
