"""Finds the gateway and the key, and decides when to retry a failed request."""

import json
import os
from pathlib import Path
from time import monotonic
from typing import Any

import httpx2

from roundel.calls import LONGEST_WAIT_SECONDS
from roundel.errors import ApiError, RoundelError, Unreachable
from roundel_contracts.dev_files import CLIENT_FILE, DATA_FOLDER
from roundel_values.backoff import Backoff

DEFAULT_URL = "http://127.0.0.1:7420"


def http_options(url: str | None, api_key: str | None, workspace: str | None, near: Path | None) -> dict[str, Any]:
    """The HTTP client's options. What is not given comes from the environment, `roundel login` or `roundel dev`."""
    url = gateway_url(url, near)
    dev_key = dev_admin_key(url, near)
    key = (api_key or os.environ.get("ROUNDEL_API_KEY") or saved_logins().get(url) or dev_key).strip()
    if not key:
        raise RoundelError(
            "No Roundel was found. Start `roundel dev` in your project folder and run this from there, "
            "or set ROUNDEL_URL and ROUNDEL_API_KEY. With an identity provider, `roundel login` takes the key's place."
        )
    headers = {"Authorization": f"Bearer {key}"}
    if workspace := workspace or os.environ.get("ROUNDEL_WORKSPACE"):
        headers["X-Workspace-Id"] = workspace
    if not all(value.isascii() and value.isprintable() for value in headers.values()):
        raise RoundelError("The key or the workspace holds a character that cannot be in one. Copy it again.")
    return {
        "base_url": url,
        "headers": headers,
        "timeout": httpx2.Timeout(LONGEST_WAIT_SECONDS + 30, connect=5),
        "limits": httpx2.Limits(max_connections=None, max_keepalive_connections=100),
    }


def gateway_url(url: str | None = None, near: Path | None = None) -> str:
    url = (url or os.environ.get("ROUNDEL_URL") or _dev_server(near).get("url") or DEFAULT_URL).rstrip("/")
    if not url.startswith(("http://", "https://")):
        raise RoundelError(f"{url!r} is not a URL of a gateway. Begin it with http:// or https://.")
    return url


def dev_admin_key(url: str, near: Path | None) -> str:
    """The admin key of the nearest `roundel dev`, if that is the gateway at `url`. Otherwise empty."""
    dev = _dev_server(near)
    return (dev.get("key") or "") if dev.get("url") == url.replace("//localhost:", "//127.0.0.1:") else ""


def logins_file() -> Path:
    home = os.path.expanduser("~")  # noqa: PTH111  (`Path.home` raises for a user who has none.)
    return Path(os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config", "roundel", "logins.json")


def saved_logins() -> dict[str, str]:
    """The sessions that `roundel login` began, by their gateway's URL."""
    try:
        return dict(json.loads(logins_file().read_bytes()))
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise RoundelError(f"{logins_file()} cannot be read ({error}). Delete it, and run `roundel login`.") from None


def _dev_server(near: Path | None) -> dict[str, str]:
    named = os.environ.get("ROUNDEL_DATA")
    near = (near or Path.cwd()).resolve()
    for folder in [Path(named)] if named else [above / DATA_FOLDER for above in (near, *near.parents)]:
        try:
            if (folder / CLIENT_FILE).stat().st_uid == os.getuid():  # Not one that another user left in /tmp.
                return dict(json.loads((folder / CLIENT_FILE).read_bytes()))
        except (OSError, ValueError):
            continue
    return {}


class RetryWindow:
    """Retries transient failures with backoff, until `seconds` have passed since the first."""

    def __init__(self, seconds: float, url: object) -> None:
        self._seconds = seconds
        self._url = url
        self.reset()

    def reset(self) -> None:
        self._since: float | None = None
        self._delays = Backoff(0.1, 1).delays()
        self._in_doubt = False

    def delay_after(self, error: httpx2.TransportError | ApiError | Unreachable, *, repeatable: bool = True) -> float:
        """How long to wait before the next attempt. Raises the error if it is permanent, or the time is up."""
        self._since = self._since or monotonic()
        if isinstance(error, ApiError):
            error.repeated, not_processed = self._in_doubt, error.status == 429
            transient = not_processed or (repeatable and error.status in (502, 503, 504))
        else:
            not_processed = isinstance(error, httpx2.ConnectError)
            transient = not_processed or repeatable
        self._in_doubt |= not not_processed
        if transient and monotonic() - self._since < self._seconds:
            return next(self._delays)
        if isinstance(error, RoundelError):
            raise error
        remedy = (
            "Start it with `roundel dev`, or set ROUNDEL_URL."
            if transient
            else "The request may have taken effect, so look before you send it again."
        )
        cause = str(error) or type(error).__name__
        raise Unreachable(f"Roundel does not answer at {self._url} ({cause}). {remedy}") from error
