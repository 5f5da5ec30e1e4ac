"""`roundel login` and `roundel logout`. The gateway talks to the provider, so no client secret is needed here."""

import json
import os
from pathlib import Path
from tempfile import NamedTemporaryFile
from time import monotonic, sleep

from pydantic import RootModel

from roundel import ApiError, Client
from roundel.calls import ApiCall
from roundel.connection import gateway_url, logins_file, saved_logins
from roundel_cli.errors import CommandError
from roundel_cli.options import AsJson
from roundel_cli.terminal.output import print_json, print_status, safe
from roundel_contracts.sign_in import DEVICE_PATH, DeviceCode, Login

_SLOWER_SECONDS = 5


def login(as_json: AsJson = False) -> None:
    """Commands and the SDK then act as you."""
    url = gateway_url()
    with Client(url, "none", retry_seconds=3) as client:
        code = client.send(ApiCall("POST", DEVICE_PATH, DeviceCode))
    print_status(
        f"Open {code.verification_uri_complete or code.verification_uri}\nand sign in with the code {code.user_code}"
    )
    signed_in = _wait_for(url, code)
    _save(saved_logins() | {url: signed_in.key})
    if as_json:
        print_json({"url": url, **signed_in.model_dump(mode="json", exclude={"key"})})
    else:
        roles = ", ".join(f"{role} in {workspace}" for workspace, role in signed_in.roles.items())
        print(safe(f"You are {signed_in.principal} at {url}: {roles}."))
    if os.environ.get("ROUNDEL_API_KEY"):
        print_status("ROUNDEL_API_KEY is set, and commands use it instead. Unset it to act as yourself.")


def logout(as_json: AsJson = False) -> None:
    url, logins = gateway_url(), saved_logins()
    if key := logins.pop(url, None):
        _save(logins)  # First, so that this machine is signed out even if the gateway is away.
        with Client(url, key, retry_seconds=3) as client:
            client.send(ApiCall("DELETE", DEVICE_PATH, RootModel[None]))
    if as_json:
        print_json({"url": url, "signed_out": bool(key)})
    else:
        print(f"Signed out of {url}." if key else f"Nobody here is signed in to {url}.")


def _wait_for(url: str, code: DeviceCode) -> Login:
    deadline, interval = monotonic() + code.expires_in, max(code.interval, 1)
    with Client(url, code.device_code) as client:
        while monotonic() < deadline:
            sleep(interval)
            try:
                return client.send(ApiCall("PUT", DEVICE_PATH, Login))
            except ApiError as error:
                if error.code not in ("authorization_pending", "slow_down"):
                    raise
                interval += _SLOWER_SECONDS * (error.code == "slow_down")
    raise CommandError("The code expired before anybody signed in with it. Run `roundel login` again.")


def _save(logins: dict[str, str]) -> None:
    """Write the sessions through a temporary file, which only its owner can read from the start."""
    file = logins_file()
    file.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile("w", dir=file.parent, delete=False) as new:
        json.dump(logins, new)
    Path(new.name).replace(file)
