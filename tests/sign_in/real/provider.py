"""Runs `oidc-provider` from npm, and fills in its pages as a person would. As a program, it installs it."""

import shutil
import subprocess
from pathlib import Path

import httpx2

from roundel_stack.ports import free_port
from tests.protocols.javascript import node
from tests.support.waiting import until

SECRET = "the-client-secret-of-the-tests-0123456789"


def installed():
    return node.installed("provider", ("oidc-provider@9.16.1",))


class Provider:
    """An identity provider at `localhost`. Roundel is at 127.0.0.1, so a browser takes them for two sites."""

    def __init__(self, folder, roundel_url):
        packages, environment = installed()
        port, log = free_port(), folder / "provider.log"
        self.url = f"http://localhost:{port}"
        (folder / "node_modules").symlink_to(packages / "node_modules")
        script = shutil.copy(Path(__file__).with_suffix(".mjs"), folder)
        variables = {"PORT": str(port), "SECRET": SECRET, "REDIRECT_URI": f"{roundel_url}/console/oidc/callback"}
        with log.open("wb") as output:
            self.process = subprocess.Popen(["node", script], env=environment | variables, stdout=output, stderr=output)
        until(lambda: "listening" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()

    def set(self, **change):
        httpx2.post(f"{self.url}/control", json=change).raise_for_status()

    def put(self, name, *groups):
        self.set(people={name: groups})

    def access_token(self, page, name, audience="roundel", seconds=3600, alg="RS256"):
        """A JWT, got as a program of the person's own would get one."""
        resource = {"resource": f"urn:test:{audience}:{seconds}:{alg}"}
        with httpx2.Client(base_url=self.url, auth=("roundel", SECRET)) as http:
            code = http.post("/device/auth", data={"scope": "openid", **resource}).json()
            confirm_device(page, code["verification_uri_complete"], name)
            grant = {"grant_type": "urn:ietf:params:oauth:grant-type:device_code", "device_code": code["device_code"]}
            return http.post("/token", data=grant | resource).json()["access_token"]


def log_in(page, name):
    page.locator("[name=login]").fill(name)
    page.locator("[name=password]").fill("any")
    page.get_by_role("button", name="Sign-in").click()
    page.get_by_role("button", name="Continue").click()


def confirm_device(page, url, name):
    page.goto(url)
    page.get_by_role("button", name="Continue").click()
    log_in(page, name)
    page.get_by_role("heading", name="Sign-in Success").wait_for()


if __name__ == "__main__":
    installed()
