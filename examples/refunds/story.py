"""Ada asks for a refund, Grace and Lin approve it, and Roundel is killed while the bank is paying."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2

from roundel import ApiError, Client

ROUNDEL = [sys.executable, "-m", "roundel_cli"]


def main(project: Path) -> None:
    bank = project / "bank.log"
    with roundel(project) as dev:
        ada, grace, lin = (person(project, name) for name in ("ada", "grace", "lin"))
        run = ada.runs.start("support", "Please refund order 1042.").wait(60)
        (review,) = run.reviews
        print(f"{review.message} {review.context['arguments']}")
        for name, client in (("ada", ada), ("grace", grace), ("grace", grace), ("lin", lin)):
            try:
                print(f"{name} approves: {client.reviews.decide(review.id, 'approve', digest=review.digest).status}")
            except ApiError as refusal:
                print(f"{name} approves: refused. {refusal}")
        give_up = time.monotonic() + 60
        while not (bank.exists() and bank.read_text()) and time.monotonic() < give_up:
            time.sleep(0.05)
        print("The bank has paid, and has not yet said so. kill -9.")
        dev.kill()
    with roundel(project):
        print("Roundel is back, and waits for the dead worker's claim to lapse.")
        print(Client(near=project).runs.get(run.id).result(90), end="\n\n", flush=True)
        subprocess.run([*ROUNDEL, "timeline", run.id], cwd=project, check=True)
    print(f"\nThe bank's log:\n{bank.read_text()}", end="")
    sys.exit(bank.read_text().count("paid") != 1)


@contextmanager
def roundel(project: Path) -> Iterator[subprocess.Popen[bytes]]:
    environment = os.environ | {"BANK_SECONDS": "60", "ROUNDEL_INSTANCE": "refunds", "ROUNDEL_DRAIN_SECONDS": "0"}
    with subprocess.Popen(
        [*ROUNDEL, "dev", "--port", "0"], cwd=project, env=environment, stdout=subprocess.PIPE
    ) as dev:
        try:
            if not dev.stdout.readline():
                sys.exit(1)
            yield dev
        finally:
            dev.terminate()


def person(project: Path, name: str) -> Client:
    url, admin_key = Client(near=project).url, (project / ".roundel/admin.key").read_text().strip()
    issued = httpx2.post(f"{url}/v1/keys", headers={"Authorization": f"Bearer {admin_key}"}, json={"principal": name})
    return Client(url, issued.json()["key"])


if __name__ == "__main__":
    for variable in [name for name in os.environ if name.startswith("ROUNDEL_")]:
        del os.environ[variable]  # The story keeps to itself, whatever Roundel this shell is set up for.
    with tempfile.TemporaryDirectory(prefix="roundel-refunds-") as folder:
        leftovers = shutil.ignore_patterns(".roundel", "bank.log")
        main(Path(shutil.copytree(Path(__file__).parent, folder, ignore=leftovers, dirs_exist_ok=True)))
