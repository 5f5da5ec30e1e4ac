"""Decides a model's address, and which API key is sent there."""

import os
from typing import NamedTuple
from urllib.parse import urlsplit

from roundel_contracts.models import ModelConfig
from roundel_models.errors import ErrorClass, ModelError


class ProviderDefaults(NamedTuple):
    """A provider's own server, and the variables that its SDK reads."""

    url: str
    key_variable: str
    url_variable: str


OPENAI = ProviderDefaults("https://api.openai.com/v1", "OPENAI_API_KEY", "OPENAI_BASE_URL")
ANTHROPIC = ProviderDefaults("https://api.anthropic.com", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL")


class EndpointAccess(NamedTuple):
    url: str
    key: str | None
    ambient: bool
    """True if the SDK's other variables, such as OPENAI_ORG_ID, are meant for this server."""


def access_to(config: ModelConfig, home: ProviderDefaults | None) -> EndpointAccess:
    """Resolve a model's address and key.

    A server other than the provider's own gets a key only through `api_key_env`.
    """
    url, variable, ambient = config.base_url, config.api_key_env, False
    if home and variable in (None, home.key_variable):
        usual = os.environ.get(home.url_variable, "").strip() or home.url
        if ambient := url is None or url.rstrip("/") == usual.rstrip("/"):
            url, variable = usual, home.key_variable
    url = url or (home.url if home else "")
    if not _is_address(url):
        raise ModelError(ErrorClass.NOT_FOUND, "The model's server has no valid http or https address.")
    return EndpointAccess(url, _key_in(variable) if variable else None, ambient)


def cloud_access(config: ModelConfig, usual_variable: str | None = None) -> EndpointAccess:
    """Resolve a cloud model's address and key.

    If either is absent, the SDK uses the region's, or this process's credentials.
    """
    if config.base_url and not _is_address(config.base_url):
        raise ModelError(ErrorClass.NOT_FOUND, "The model's server has no valid http or https address.")
    variable = config.api_key_env or (usual_variable if os.environ.get(usual_variable or "", "").strip() else None)
    return EndpointAccess(config.base_url or "", _key_in(variable) if variable else None, ambient=False)


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _key_in(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not key:
        raise ModelError(ErrorClass.AUTHENTICATION, "The model has no key.", advice=f"Set {variable}.")
    if not (key.isascii() and key.isprintable()):
        what = f"The key in {variable} has a character that no key has."
        raise ModelError(ErrorClass.AUTHENTICATION, what, advice="Copy it again.")
    return key
