"""Schemathesis against a running Roundel's OpenAPI document: no 500, and no reply outside the schema."""

import subprocess
import sys
import tempfile
from pathlib import Path

from roundel_stack import Stack
from tests.support.deployment import KEY, Deployment, call, new_database, team

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def settings(roundel):
    """With things that exist, so that requests get past the look-up. The workspace whose limits change is another."""
    client = roundel.client
    client.definitions.apply([team(call("echo"), {"review": "Well?"})])
    client.documents.add([{"id": "note", "text": "Ada Lovelace wrote to Charles Babbage."}])
    client.workspaces.create("other")
    run = roundel.run("team")
    ids = {
        "runs": run.id,
        "reviews": roundel.pending(run)[0].id,
        "documents": "note",
        "memories": client.memories.remember("Tea at four.").id,
        "snapshots": client.snapshots.take().id,
        "plugins": client.plugins.install("redact").id,
        "marketplace": "approved-request",
        "workspaces": "other",
    }
    each = (
        '[[operations]]\ninclude-path-regex = "^/v1/{}/"\nexclude-method = "DELETE"\nparameters = {{"path.id" = "{}"}}'
    )
    always = '[parameters]\n"header.X-Workspace-Id" = "default"\n"query.wait" = 0'
    return "\n".join([always, *(each.format(*pair) for pair in ids.items())])


program, *options = sys.argv[1:]
with tempfile.TemporaryDirectory() as name, Stack(Path(name) / "servers", nats=False) as stack:
    folder = Path(name)
    with Deployment(folder, new_database(stack.postgres)) as roundel:
        roundel.start("dev")
        (folder / "schemathesis.toml").write_text(settings(roundel))
        command = [Path(program).resolve(), "run", f"{roundel.url}/openapi.json", "-H", f"Authorization: Bearer {KEY}"]
        command += ["--checks", CHECKS, "--seed", "1", "--max-examples", "30", "--suppress-health-check", "all"]
        command += ["--exclude-operation-id", "create_webhook"]  # It would send to whatever address was made up.
        command += ["--exclude-path-regex", "/import$"]  # It cannot write JSON Lines.
        failed = subprocess.run([*command, *options], cwd=folder).returncode
        errors = roundel.logged("error")
print(*errors[:20], sep="\n")
sys.exit(failed or bool(errors))
