"""Schemathesis against a running Roundel's OpenAPI document: no 500, and no reply outside the schema.

Options after its program's path go to `schemathesis run`.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from roundel_stack import Stack
from tests.support.deployment import KEY, Deployment, new_database, script
from tests.support.fake_embeddings import by_words, fake_embeddings
from tests.support.web import Site, page

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
NEVER_RUN = ("http_request", "web_search", "shell", "python_repl")


def fuzz(roundel, receiver, program, options):
    """Whether it failed, and how often each operation gave each status."""
    tally = roundel.folder / "tally.json"
    command = [Path(program).resolve(), "run", f"{roundel.url}/openapi.json", "-H", f"Authorization: Bearer {KEY}"]
    command += ["--checks", CHECKS, "--seed", "1", "--max-examples", "30", "--suppress-health-check", "all"]
    command += ["--no-shrink", "--continue-on-failure", "--request-timeout", "60", "--warnings", "off"]
    environment = {
        "PYTHONPATH": str(Path(__file__).parents[2]),
        "SCHEMATHESIS_HOOKS": "tests.fuzzing.steering",
        "FUZZING": json.dumps({"url": roundel.url, "key": KEY, "receiver": receiver.url, "tally": str(tally)}),
    }
    failed = subprocess.run([*command, *options], cwd=roundel.folder, env=os.environ | environment).returncode
    return failed, json.loads(tally.read_text())


def main(program, *options):
    with (
        tempfile.TemporaryDirectory() as name,
        Stack(Path(name) / "servers", nats=False) as stack,
        fake_embeddings(by_words) as embedder,
        Site({"/": page()}) as receiver,
    ):
        configuration = {
            "models": {"default": script("Done.")},
            "permissions": {"tools": dict.fromkeys(NEVER_RUN, "deny")},
            "memory": {"embedder": embedder.config},
            "http": {"allow": [receiver.place]},
        }
        with Deployment(
            Path(name), new_database(stack.postgres), configuration, environment={"ROUNDEL_SIGNING_KEY": "A" * 43 + "="}
        ) as roundel:
            roundel.start("dev")
            failed, tally = fuzz(roundel, receiver, program, options)
            errors = roundel.logged("error")
    statuses = sum(map(Counter, tally.values()), Counter())
    print(f"{len(tally)} operations, {statuses.total()} requests: {dict(sorted(statuses.items()))}")
    unreached = {name: seen for name, seen in tally.items() if not any(status.startswith("2") for status in seen)}
    for name, seen in unreached.items():
        print(f"{name} never succeeded: {seen}. Give it a request that does, in tests/fuzzing/samples.py.")
    for error in errors[:20]:
        print(error)
    return failed or bool(unreached or errors)


sys.exit(main(*sys.argv[1:]))
