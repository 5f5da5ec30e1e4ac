"""Schemathesis against a running Roundel's OpenAPI document: no 500, and no reply outside the schema.

Options after its program's path go to `schemathesis run`.
"""

import hmac
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from joserfc.jwk import ECKey, KeySet

from roundel_gateway.oidc.sessions import BROWSER_PREFIX, TERMINAL_PREFIX
from roundel_stack import Stack
from tests.support.deployment import KEY, Deployment, new_database, script
from tests.support.fake_embeddings import by_words, fake_embeddings
from tests.support.web import Site, page

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
OPTIONS = ["--checks", CHECKS, "--seed", "1", "--suppress-health-check", "all", "--no-shrink", "--continue-on-failure"]
OPTIONS += ["--request-timeout", "60", "--warnings", "off"]
NEVER_RUN = ("http_request", "web_search", "shell", "python_repl")


def fuzz(roundel, receiver, program, options):
    """Run Schemathesis. Returns whether it failed, and how often each operation gave each status."""
    tally = roundel.folder / "tally.json"
    command = [Path(program).resolve(), "run", f"{roundel.url}/openapi.json", "-H", f"Authorization: Bearer {KEY}"]
    command += [*OPTIONS, "--max-examples", "30"]
    environment = {
        "PYTHONPATH": str(Path(__file__).parents[2]),
        "SCHEMATHESIS_HOOKS": "tests.fuzzing.steering",
        "FUZZING": json.dumps({"url": roundel.url, "key": KEY, "receiver": receiver.url, "tally": str(tally)}),
    }
    failed = subprocess.run([*command, *options], cwd=roundel.folder, env=os.environ | environment).returncode
    return failed, json.loads(tally.read_text())


def provider_pages(url):
    """The pages of an identity provider that lets a sign-in begin, and refuses each code."""
    endpoints = {f"{name}_endpoint": f"{url}/{name}" for name in ("authorization", "token", "device_authorization")}
    device = {"device_code": "d", "user_code": "u", "verification_uri": url, "expires_in": 600}
    return {
        "/.well-known/openid-configuration": page({"issuer": url, "jwks_uri": f"{url}/keys", **endpoints}),
        "/device_authorization": page(device),
        "/keys": page(KeySet([ECKey.generate_key("P-256", auto_kid=True)]).as_dict()),
        "/token": page({"error": "invalid_grant"}, 400),
    }


def fuzz_sign_in(roundel, program):
    state = hmac.digest(b"attempt", b"state", "sha256").hex()
    known = {"STATE": state, "ADMIN_KEY": KEY, "PUBLIC_URL": roundel.url}
    document = Path(__file__).with_name("sign_in.yaml").read_text()
    for name, value in (known | {"OF_BROWSER": BROWSER_PREFIX, "OF_TERMINAL": TERMINAL_PREFIX}).items():
        document = document.replace(name, value)
    (roundel.folder / "sign_in.yaml").write_text(document)
    command = [Path(program).resolve(), "run", "sign_in.yaml", "--url", roundel.url, *OPTIONS, "--max-examples", "50"]
    return subprocess.run(command, cwd=roundel.folder).returncode


def main(program, *options):
    with (
        tempfile.TemporaryDirectory() as name,
        Stack(Path(name) / "servers", nats=False) as stack,
        fake_embeddings(by_words) as embedder,
        Site({"/": page()}) as receiver,
    ):
        receiver.pages |= provider_pages(receiver.url)
        roles = [{"group": "staff", "role": "viewer"}]
        configuration = {
            "auth": {"oidc": {"issuer": receiver.url, "client_id": "roundel", "roles": roles}},
            "models": {"default": script("Done.")},
            "permissions": {"tools": dict.fromkeys(NEVER_RUN, "deny")},
            "memory": {"embedder": embedder.config},
            "http": {"allow": [receiver.place]},
        }
        with Deployment(
            Path(name), new_database(stack.postgres), configuration, environment={"ROUNDEL_SIGNING_KEY": "A" * 43 + "="}
        ) as roundel:
            roundel.start("dev")
            sign_in_failed = fuzz_sign_in(roundel, program)
            failed, tally = fuzz(roundel, receiver, program, options)
            errors = roundel.logged("error")
    statuses = sum(map(Counter, tally.values()), Counter())
    print(f"{len(tally)} operations, {statuses.total()} requests: {dict(sorted(statuses.items()))}")
    unreached = {name: seen for name, seen in tally.items() if not any(status.startswith("2") for status in seen)}
    for name, seen in unreached.items():
        print(f"{name} never succeeded: {seen}. Give it a request that does, in tests/fuzzing/samples.py.")
    for error in errors[:20]:
        print(error)
    return failed or sign_in_failed or bool(unreached or errors)


sys.exit(main(*sys.argv[1:]))
