"""Schemathesis against a running Roundel's OpenAPI document: no 500, and no reply outside the schema."""

import subprocess
import sys
import tempfile
from pathlib import Path

from roundel_stack import Stack
from tests.support.deployment import KEY, Deployment, call, new_database, team

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
SETTINGS = """
[parameters]
"header.X-Workspace-Id" = "default"
"query.wait" = 0
"""

program, *options = sys.argv[1:]
with tempfile.TemporaryDirectory() as name, Stack(Path(name) / "servers", nats=False) as stack:
    folder = Path(name)
    (folder / "schemathesis.toml").write_text(SETTINGS)
    with Deployment(folder, new_database(stack.postgres)) as roundel:
        roundel.start("dev")
        roundel.client.definitions.apply([team(call("echo"), {"review": "Well?"})])
        roundel.run("team")
        command = [Path(program).resolve(), "run", f"{roundel.url}/openapi.json", "-H", f"Authorization: Bearer {KEY}"]
        command += ["--checks", CHECKS, "--seed", "1", "--max-examples", "30", "--suppress-health-check", "all"]
        command += ["--exclude-operation-id", "create_webhook"]  # It would send to whatever address was made up.
        failed = subprocess.run([*command, *options], cwd=folder).returncode
        errors = roundel.logged("error")
print(*errors[:20], sep="\n")
sys.exit(failed or bool(errors))
