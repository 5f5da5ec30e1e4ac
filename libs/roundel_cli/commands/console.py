"""`roundel console`: one-time links to the web console."""

import os

from roundel import Client, RoundelError
from roundel.calls import ApiCall
from roundel_cli.client import connect
from roundel_cli.options import AsJson, group
from roundel_cli.terminal.output import print_json, print_status
from roundel_contracts.console import SignInLink

app = group()

_NEW_LINK = ApiCall("POST", "/v1/console/links", SignInLink)


@app.command("link")
def print_link(as_json: AsJson = False) -> None:
    """Print a link that signs one browser in as your key. It works once, within ten minutes."""
    client = connect()
    link = client.send(_NEW_LINK)
    url = (os.environ.get("ROUNDEL_PUBLIC_URL") or client.url).strip().rstrip("/") + link.path
    if as_json:
        print_json({"url": url, "expires_at": link.expires_at.isoformat()})
    else:
        print(url)
        print_status("It works once, within ten minutes.")


def print_dev_link(url: str, key: str) -> None:
    """Print a link as `roundel dev` starts. A failure only prints a hint, since the server works without a link."""
    try:
        with Client(url, key, "default", retry_seconds=2) as client:
            print(f"Console: {url}{client.send(_NEW_LINK).path}", flush=True)
    except RoundelError:
        print_status("`roundel console link` prints a link to the console.")
