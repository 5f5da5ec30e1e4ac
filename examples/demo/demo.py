"""Starts Roundel, and has its built-in team review a Python repository for release."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx2
from rich.console import Console
from rich.markdown import Markdown

from roundel import Client
from roundel_cli.terminal.output import safe
from roundel_contracts.configuration import PROVIDER_KEY_VARIABLES

ROUNDEL = [sys.executable, "-m", "roundel_cli"]
SAMPLE = Path(__file__).resolve().with_name("parcels")
SANDBOX = {"timeout_seconds": 120, "memory_mb": 2048, "disk_mb": 1024}
SHOWN_LINES = 80
NEXT = """\
Your own repository:      make demo REPO=path
A prioritised summary:    make demo SUMMARY=yes, which sends code to the provider whose API key is set
A Roundel that stays up:  . .venv/bin/activate; roundel init my-agents; cd my-agents; roundel dev
The analyzers and gates:  docs/analyzers.md"""


def main(repository: Path) -> int:
    if not repository.is_dir():
        sys.exit(f"There is no folder {repository}. Name a Python repository: make demo REPO=path")
    for name in [name for name in os.environ if name.startswith("ROUNDEL_")]:
        del os.environ[name]  # The demo keeps to itself, whatever Roundel this shell is set up for.
    if os.environ.get("SUMMARY") != "yes":  # With a key, agents would send the repository's code to its provider.
        for name in PROVIDER_KEY_VARIABLES:
            os.environ.pop(name, None)
    with tempfile.TemporaryDirectory(prefix="roundel-demo-") as temporary:
        project = Path(temporary)
        configuration = {"files": str(repository), "sandbox": SANDBOX}
        (project / "roundel.yaml").write_text(json.dumps(configuration, ensure_ascii=False))
        heading("Starting Postgres, NATS and Roundel")
        with subprocess.Popen([*ROUNDEL, "dev", "--port", "0"], cwd=project, stdout=subprocess.PIPE, text=True) as dev:
            try:
                if not (ready := dev.stdout.readline()):
                    return 1
                print(ready, end="")
                status = review(project, repository)
            finally:
                dev.terminate()
    heading("Next")
    print(NEXT)
    return status


def review(project: Path, repository: Path) -> int:
    client = Client(near=project)
    unattended = not (sys.stdin.isatty() and sys.stderr.isatty())
    if unattended:
        heading("There is no terminal to ask at, so when the run waits I am approving as the demo's reviewer")
    planted = "a sample with planted faults, so the run is meant to fail at its last gate"
    heading(f"roundel run release_review, on {planted if repository == SAMPLE else repository}")
    with subprocess.Popen([*ROUNDEL, "run", "release_review"], cwd=project, stdout=subprocess.DEVNULL) as following:
        if unattended:
            approve_as_reviewer(client, project, following)
    run = next((client.runs.get(each.id) for each in client.runs.list()), None)
    ending = run and (run.error.code if run.error else run.status)
    if ending in ("succeeded", "gate_failed"):
        show(run.output, save(run.output, repository))
    if repository == SAMPLE and ending == "gate_failed":
        print("The sample's faults are planted. On your own repository, a verdict of fail fails `make demo` too.")
    elif ending == "gate_failed":
        print("The verdict is fail, so `make demo` ends with an error. The report says what to mend.")
    return 0 if ending == "succeeded" or (repository == SAMPLE and ending in ("gate_failed", "rejected")) else 1


def show(report: str, file: Path) -> None:
    heading("The report")
    lines = [safe(line) for line in report.splitlines()]
    Console().print(Markdown("\n".join(lines[:SHOWN_LINES]), hyperlinks=False))
    print(f"\n{'The whole of it' if lines[SHOWN_LINES:] else 'It'} is in {file}")


def save(report: str, repository: Path) -> Path:
    """Save the report in the current folder, unless that would change the repository."""
    folder = Path(tempfile.mkdtemp(prefix="roundel-report-")) if Path.cwd().is_relative_to(repository) else Path.cwd()
    (file := folder / "roundel-report.md").write_text(f"{report}\n", encoding="utf-8")
    return file


def approve_as_reviewer(client: Client, project: Path, following: subprocess.Popen) -> None:
    admin = {"Authorization": f"Bearer {(project / '.roundel/admin.key').read_text().strip()}"}
    issued = httpx2.post(
        f"{client.url}/v1/keys", headers=admin, json={"principal": "demo-reviewer", "role": "reviewer"}
    )
    reviewer = Client(client.url, issued.json()["key"])
    while following.poll() is None:
        for asked in reviewer.reviews.list(status="pending"):
            reviewer.reviews.decide(asked.id, "approve")
        time.sleep(0.2)


def heading(text: str) -> None:
    print(f"\n── {text}", flush=True)


if __name__ == "__main__":
    try:
        sys.exit(main(Path("".join(sys.argv[1:2]) or SAMPLE).expanduser().resolve()))
    except KeyboardInterrupt:
        sys.exit(130)
