"""Starts Roundel, surveys a folder with a team, waits for an approval, and replays the timeline."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx2

from roundel import Client

ROUNDEL = [sys.executable, "-m", "roundel_cli"]


def main(folder: Path) -> int:
    if not folder.is_dir():
        sys.exit(f"There is no folder {folder}. Name one: make demo FOLDER=path")
    for name in [name for name in os.environ if name.startswith("ROUNDEL_")]:
        del os.environ[name]  # The demo keeps to itself, whatever Roundel this shell is set up for.
    report = Path("roundel-report.md").resolve()
    with tempfile.TemporaryDirectory(prefix="roundel-demo-") as temporary:
        project = Path(shutil.copytree(Path(__file__).with_name("project"), temporary, dirs_exist_ok=True))
        (project / "roundel.yaml").write_text(json.dumps({"files": str(folder)}))
        heading("Starting Postgres, NATS and Roundel")
        with subprocess.Popen([*ROUNDEL, "dev", "--port", "0"], cwd=project, stdout=subprocess.PIPE, text=True) as dev:
            try:
                if not (ready := dev.stdout.readline()):
                    return 1
                print(ready, end="")
                return survey(project, json.dumps({"folder": str(folder), "report": str(report)}))
            finally:
                dev.terminate()


def survey(project: Path, input: str) -> int:
    client = Client(near=project)
    unattended = not (sys.stdin.isatty() and sys.stderr.isatty())
    if unattended:
        heading("There is no terminal to ask at, so when the run waits I am approving as the demo's reviewer")
    heading("Running the team `survey`")
    with subprocess.Popen([*ROUNDEL, "run", "survey", input], cwd=project):
        if unattended:
            approve_as_reviewer(client, project)
    for run in client.runs.list():
        heading(f"The timeline, replayed over HTTP from GET /v1/runs/{run.id}/timeline")
        subprocess.run([*ROUNDEL, "timeline", run.id], cwd=project, check=True)
    heading("Next: `. .venv/bin/activate`, then `roundel init my-agents`")
    return int(any(run.error and run.error.code != "rejected" for run in client.runs.list()))


def approve_as_reviewer(client: Client, project: Path) -> None:
    admin = {"Authorization": f"Bearer {(project / '.roundel/admin.key').read_text().strip()}"}
    issued = httpx2.post(
        f"{client.url}/v1/keys", headers=admin, json={"principal": "demo-reviewer", "role": "reviewer"}
    )
    event = next(client.events(type="review.requested,run.failed"))
    if event.type == "review.requested":
        Client(client.url, issued.json()["key"]).reviews.decide(event.data["id"], "approve")


def heading(text: str) -> None:
    print(f"\n── {text}", flush=True)


if __name__ == "__main__":
    try:
        sys.exit(main(Path(sys.argv[1] if len(sys.argv) > 1 else ".").expanduser().resolve()))
    except KeyboardInterrupt:
        sys.exit(130)
