"""The official SDKs' clients for Azure, Bedrock and Vertex. They find credentials, sign requests and know the paths."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from importlib import import_module
from typing import Any

import httpx2

from roundel_contracts.base import Json
from roundel_contracts.models import ModelConfig
from roundel_models.errors import ErrorClass, ModelError
from roundel_models.wire.access import EndpointAccess
from roundel_models.wire.clients import Encode, SdkClient, ambient_headers, client_of, transport
from roundel_models.wire.errors import WireError

_AZURE_SCOPE = "https://cognitiveservices.azure.com/.default"
_AUTH_ADVICE = {
    "Azure": "Set AZURE_OPENAI_API_KEY, or give this process an Entra identity.",
    "AWS": "Set AWS_BEARER_TOKEN_BEDROCK, or give this process AWS credentials.",
    "Google": "Set GOOGLE_APPLICATION_CREDENTIALS, or give this process a service account.",
}


def azure(access: EndpointAccess, path: str, silence_seconds: float) -> SdkClient:
    import openai

    endpoint = access.url.rstrip("/").removesuffix("/openai/v1").removesuffix("/openai")
    client = openai.AsyncAzureOpenAI(
        base_url=f"{endpoint}/openai/v1",
        api_version="v1",
        api_key=access.key,
        azure_ad_token_provider=None if access.key else _entra_tokens(),
        **transport(openai, silence_seconds),
    )
    return _with_auth_errors("Azure", openai, client, path)


def _entra_tokens() -> Callable[[], Awaitable[str]]:
    identity = _import_extra("azure", "azure.identity", "Or set AZURE_OPENAI_API_KEY.")
    return partial(
        asyncio.to_thread, identity.get_bearer_token_provider(identity.DefaultAzureCredential(), _AZURE_SCOPE)
    )


def bedrock(config: ModelConfig, access: EndpointAccess, path: str, silence_seconds: float) -> SdkClient:
    import anthropic

    _import_extra("bedrock", "boto3")
    client = anthropic.AsyncAnthropicBedrock(
        aws_region=config.region,
        api_key=access.key,
        base_url=config.base_url,
        middleware=[_pass_on],
        open_telemetry=False,
        **transport(anthropic, silence_seconds),
    )
    return _with_auth_errors("AWS", anthropic, client, path)


async def _pass_on(request: Any, call_next: Any) -> Any:
    """A middleware that does nothing.

    Only with a middleware does the SDK turn AWS's binary frames into server-sent events.
    """
    return await call_next(request)


def vertex_messages(config: ModelConfig, access: EndpointAccess, path: str, silence_seconds: float) -> SdkClient:
    import anthropic

    return _with_auth_errors(
        "Google", anthropic, _vertex(config, access, **transport(anthropic, silence_seconds)), path
    )


def vertex_chat(config: ModelConfig, access: EndpointAccess, path: str, silence_seconds: float) -> SdkClient:
    import openai
    from openai.providers.vertex import vertex

    url = f"{_vertex(config, access).base_url}projects/{config.project}/locations/{config.region}/endpoints/openapi"
    provider = vertex(base_url=url, token_provider=partial(str, access.key) if access.key else None)
    client = openai.AsyncOpenAI(provider=provider, **transport(openai, silence_seconds))
    return _with_auth_errors("Google", openai, client, path)


def _vertex(config: ModelConfig, access: EndpointAccess, **more: Any) -> Any:
    import anthropic

    if not access.key:
        _import_extra("vertex", "google.auth.transport.requests")
    return anthropic.AsyncAnthropicVertex(
        region=config.region or anthropic.not_given,
        project_id=config.project or anthropic.not_given,
        access_token=access.key,
        base_url=config.base_url,
        open_telemetry=False,
        **more,
    )


def _import_extra(extra: str, module: str, otherwise: str = "") -> Any:
    try:
        return import_module(module)
    except ImportError:
        advice = f'Install Roundel with its extra, as in: pip install ".[{extra}]". {otherwise}'
        raise ModelError(ErrorClass.UNKNOWN, f"This provider needs {module}.", advice=advice) from None


def _with_auth_errors(cloud: str, sdk: Any, sdk_client: Any, path: str) -> SdkClient:
    """Wrap a cloud's client to report failed authentication. Each library raises its own errors, at any request."""
    client = client_of(sdk, sdk_client, path, ambient_headers(sdk), rewrites=sdk.__name__ == "anthropic")

    async def post(body: Json, encode: Encode) -> httpx2.Response:
        try:
            return await client.post(body, encode)
        except client.broken:
            raise
        except Exception as error:
            what = f"Signing in to {cloud} failed: {str(error).strip().rstrip('.') or type(error).__name__}."
            raise WireError(ErrorClass.AUTHENTICATION, what, advice=_AUTH_ADVICE[cloud]) from None

    return client._replace(post=post)
