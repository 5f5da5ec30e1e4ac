"""Azure OpenAI, Bedrock and Vertex, through their SDKs' own clients and credential chains, all on loopback."""

import itertools
import json
import os
import sys
from contextlib import ExitStack

import pytest
from anthropic._cloud_clients.aws._auth import _get_session
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import jwt

from roundel_contracts.conversation import AssistantMessage, UserMessage
from roundel_contracts.models import ModelConfig
from roundel_models.errors import ErrorClass, ModelError
from roundel_models.registry import card_of
from roundel_values.json_values import as_text
from tests.support.adapters import HELLO, Adapter, results, tool
from tests.support.deployment import agent
from tests.support.fake_clouds import AWS, CLOUD_KEY, CLOUDS, ENTRA_TOKEN, FakeCloud
from tests.support.fake_models import KEY_VARIABLE, Raw, Refuses, Says

each_cloud = pytest.mark.parametrize("cloud", CLOUDS)


@pytest.fixture(autouse=True)
def only_fake_credentials(monkeypatch, tmp_path):
    """No chain may get as far as a metadata server, or this machine's own credentials."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "IDENTITY_", "MSI_"))]:
        monkeypatch.delenv(name)
    variables = {
        KEY_VARIABLE: CLOUD_KEY,
        "AWS_EC2_METADATA_DISABLED": "true",
        **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), str(tmp_path / "none")),
        "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
        "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "account.json"),
        "NO_GCE_CHECK": "true",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    _get_session.cache_clear()


def sign_in_to_aws(monkeypatch, secret=AWS.secret_key):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", AWS.access_key)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)
    monkeypatch.setenv("AWS_SESSION_TOKEN", AWS.token)


@each_cloud
async def test_a_conversation_with_tools_and_reasoning_goes_through(cloud, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "ambient")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Gateway-Key: ambient")
    with FakeCloud(cloud, lambda request: Says("On it.", [("add", '{"n": "é", "usd": 1.10}')], signed=True)) as server:
        adapter, tools = Adapter(server.config(api_key_env=KEY_VARIABLE)), [tool("add")]
        message, usage = await adapter.ask(tools=tools)
        await adapter.ask(HELLO, message, *results(message), tools=tools)
    assert (adapter.pieces[:2], as_text(message.tool_calls[0].arguments)) == (["On", " it."], '{"n":"é","usd":1.10}')
    assert ((usage.input_tokens, usage.output_tokens), server.requests[1].messages[1].signed) == (
        server.billed[0],
        True,
    )
    assert ("cache_control" in str(server.requests[1].body.get("messages"))) == (server.format == "anthropic")
    assert "ambient" not in str(server.headers)


@each_cloud
async def test_a_long_conversation_goes_through_in_parts(cloud):
    history = UserMessage(text="word " * 60_000), AssistantMessage(text="Yes?"), HELLO
    with FakeCloud(cloud, lambda request: Says("Hi")) as server:
        await Adapter(server.config(api_key_env=KEY_VARIABLE)).ask(*history)
    assert [turn.text for turn in server.requests[0].messages] == [message.text for message in history]


async def test_azure_takes_its_usual_key_or_else_a_managed_identity(monkeypatch):
    with FakeCloud("azure", lambda request: Says("Hi")) as server:
        monkeypatch.setenv("IDENTITY_ENDPOINT", f"{server.origin}/token")
        monkeypatch.setenv("IDENTITY_HEADER", "any")
        monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "ManagedIdentityCredential")
        await Adapter(server.config()).ask()
        monkeypatch.setenv("AZURE_OPENAI_API_KEY", CLOUD_KEY)
        await Adapter(server.config(base_url=f"{server.origin}/openai/v1/")).ask()
    assert (server.headers[0]["authorization"], server.headers[1]["api-key"]) == (f"Bearer {ENTRA_TOKEN}", CLOUD_KEY)


async def test_bedrock_signs_with_aws_credentials_and_reads_a_long_stream(monkeypatch):
    sign_in_to_aws(monkeypatch)
    with FakeCloud("bedrock", lambda request: Says(itertools.repeat("x" * 1000, 100))) as server:
        reply = await Adapter(server.config(max_output_tokens=50_000)).ask()
    assert (len(reply.message.text), server.headers[0]["authorization"][:4]) == (100_000, "AWS4")


async def test_a_signature_that_aws_refuses_shows_no_token(monkeypatch):
    sign_in_to_aws(monkeypatch, "another-secret")
    with FakeCloud("bedrock", None) as server:
        error = await Adapter(server.config()).failure()
    assert (error.kind, AWS.token in server.refused[0]) == (ErrorClass.PERMISSION, True)
    assert ("x-amz-security-token" in str(error), AWS.token in str(error)) == (True, False)


async def test_vertex_signs_in_with_a_service_account(tmp_path):
    key, pem = rsa.generate_private_key(65537, 2048), serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.PKCS1)
    for cloud in ("vertex claude", "vertex gemini"):
        with FakeCloud(cloud, lambda request: Says("Hi"), lambda token: jwt.decode(token, public)) as server:
            # Outside Google's own universe an account signs its own tokens, and asks no server for anything.
            account = {"type": "service_account", "universe_domain": "example.test", "project_id": "shop-1"}
            account |= {"client_email": "a@example.test", "private_key": private.decode(), "token_uri": server.origin}
            (tmp_path / "account.json").write_text(json.dumps(account))
            assert (await Adapter(server.config()).ask()).message.text == "Hi"


@each_cloud
async def test_without_credentials_the_error_says_what_to_set(cloud):
    with FakeCloud(cloud, None) as server:
        error = await Adapter(server.config()).failure()
    assert (error.kind, "Set " in str(error), server.headers) == (ErrorClass.AUTHENTICATION, True, [])


def test_without_its_extra_a_provider_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    with FakeCloud("bedrock", None) as server, pytest.raises(ModelError, match=r"\.\[bedrock\]"):
        Adapter(server.config())


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (Refuses(400, message="Input is too long for requested model."), ErrorClass.TOO_LONG),
        (Refuses(429, message="Too many tokens, please wait before trying again."), ErrorClass.RATE_LIMIT),
        (Raw([Refuses(0, code="throttlingException")]), ErrorClass.RATE_LIMIT),
        (Raw([Refuses(0, code="modelStreamErrorException")]), ErrorClass.SERVICE),
        (Says("Half of", cut=True), ErrorClass.SERVICE),
    ],
)
async def test_bedrocks_own_errors_have_their_classes(answer, kind):
    with FakeCloud("bedrock", lambda request: answer) as server:
        assert (await Adapter(server.config(api_key_env=KEY_VARIABLE)).failure()).kind is kind


@each_cloud
def test_the_registry_knows_a_clouds_models(cloud):
    provider, _, model = CLOUDS[cloud]
    card = card_of("m", ModelConfig(provider=provider, model=model))
    assert all([card.price, card.context_window, card.output_limit])


@pytest.mark.long
def test_an_agent_runs_on_each_cloud_under_a_budget(deploy):
    def answer(request):
        return Says("Done.") if request.replies else Says(calls=[("echo", {"value": 1})], signed=True)

    with ExitStack() as stack:
        servers = {cloud.replace(" ", "-"): stack.enter_context(FakeCloud(cloud, answer)) for cloud in CLOUDS}
        models = {name: server.config(api_key_env=KEY_VARIABLE) for name, server in servers.items()}
        roundel = deploy("dev", configuration={"models": models}, environment={KEY_VARIABLE: CLOUD_KEY})
        for name, server in servers.items():
            run = roundel.ended(roundel.client.runs.start(agent(name, "echo"), "Hi", budget={"usd": 50}))
            assert (run.output, run.usage.cost_usd > 0, server.requests[1].max_tokens) == ("Done.", True, 32_768)
            assert run.prompt(roundel.events(run, "model.requested")[0]["seq"])["stream"]
