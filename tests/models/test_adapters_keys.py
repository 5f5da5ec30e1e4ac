import os
import traceback

import pytest

from roundel_models.errors import ErrorClass, ModelError
from tests.support.adapters import Adapter, each_format, fake
from tests.support.fake_models import KEY_VARIABLE, Says

each_maker = pytest.mark.parametrize(("format", "maker"), [("openai", "OPENAI"), ("anthropic", "ANTHROPIC")])


@pytest.fixture(autouse=True)
def no_providers_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_"))]:
        monkeypatch.delenv(name)


@each_format
@pytest.mark.parametrize("key", [None, "configured"])
async def test_another_server_gets_nothing_that_was_meant_for_the_provider(format, key, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID"):
        for maker in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{maker}_{name}", "ambient")
            monkeypatch.setenv(f"{maker}_CUSTOM_HEADERS", "authorization: Bearer ambient\nX-Gateway-Key: ambient")
    monkeypatch.setenv(KEY_VARIABLE, " configured\n")
    with fake(format, Says("Hi"), key=key) as server:
        await Adapter(server.config()).ask()
    assert "ambient" not in str(server.headers)
    assert server.headers[0]["authorization"] == f"Bearer {key or 'none'}"


@each_maker
@pytest.mark.parametrize("named", [True, False])
async def test_the_usual_key_goes_to_the_usual_address(format, maker, named, monkeypatch):
    with fake(format, Says("Hi"), key="usual") as server:
        monkeypatch.setenv(f"{maker}_API_KEY", "usual")
        monkeypatch.setenv(f"{maker}_BASE_URL", server.url)
        config = {"provider": format, "model": "fake", "api_key_env": f"{maker}_API_KEY" if named else None}
        assert (await Adapter(config).ask()).message.text == "Hi"


@each_maker
def test_without_the_usual_key_the_error_names_its_variable(format, maker):
    with pytest.raises(ModelError, match=f"Set {maker}_API_KEY"):
        Adapter({"provider": format, "model": "x"})


@each_format
@pytest.mark.parametrize("key", ["", "sesame\nopen", "sesame…"])
def test_a_key_that_cannot_be_sent_is_named_and_not_shown(format, key, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, key)
    with fake(format, key="right") as server, pytest.raises(ModelError, match=KEY_VARIABLE) as caught:
        Adapter(server.config())
    assert (caught.value.kind, "sesame" in str(caught.value)) == (ErrorClass.AUTHENTICATION, False)


@each_format
async def test_a_wrong_key_that_the_server_repeats_is_in_no_error(format, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, key := "sk-wrong-0123456789")
    with fake(format, key="right") as server:
        error = await Adapter(server.config()).failure()
    assert (error.kind, key in server.refused[0], error.__context__) == (ErrorClass.AUTHENTICATION, True, None)
    assert key not in "".join(traceback.format_exception(error)) + error.failure.message


@each_format
@pytest.mark.parametrize("url", ["http://", "http://127.0.0.1:port", "http://[::1"])
def test_an_address_that_is_none_is_an_error_that_names_base_url(format, url):
    with pytest.raises(ModelError, match="base_url"):
        Adapter({"provider": format, "model": "x", "base_url": url})
