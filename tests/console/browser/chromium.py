"""Finds Chromium and starts it. As a program, it installs Debian's if there is none."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

NAMES = ("chromium", "chromium-browser", "google-chrome")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def path():
    return next(filter(None, map(shutil.which, NAMES)), None)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    assert path(), "There is no Chromium on PATH. `make test-console` installs it."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path(), args=QUIET)
        yield browser
        browser.close()


def signed_in(browser, url, key, **options):
    """A page of a new profile, with a session of this key."""
    context = browser.new_context(base_url=url, **{"viewport": {"width": 1360, "height": 850}, **options})
    assert context.request.post("/console/session", headers={"Authorization": f"Bearer {key}"}).ok
    return context.new_page()


def install():
    if not shutil.which("apt-get"):
        sys.exit(f"Install Chromium, and put it on PATH as one of: {', '.join(NAMES)}.")
    apt = [*([] if os.geteuid() == 0 else ["sudo"]), "apt-get", "-qq"]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "-y", "--no-install-recommends", "chromium", "fonts-dejavu-core"], check=True)


if __name__ == "__main__" and not path():
    install()
