"""Runs Compose on Docker or on Podman. As a program it is `deploy/compose`."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread

import httpx2
from dotenv import dotenv_values

from roundel_cli.errors import CommandError
from roundel_stack import StackError
from roundel_stack.conda import install_conda_packages
from roundel_stack.wait import wait_until

_REMEDY = "Mend what it or `deploy/compose logs` reports."
_START_SECONDS = 60
_CHECK_SECONDS = 2


@dataclass(frozen=True)
class Engine:
    """Docker or Podman, with the Compose that talks to it."""

    program: str
    compose_command: Sequence[str]
    root: Path
    environment: Mapping[str, str]

    def run(self, *arguments: str) -> None:
        if self.status_of(self.program, *arguments):
            raise CommandError(f"`{self.program} {' '.join(arguments)}` failed. Mend what it reports.")

    def compose(self, *arguments: str, remedy: str = _REMEDY) -> None:
        if self.status_of(*self.compose_command, *arguments):
            raise CommandError(f"`deploy/compose {' '.join(arguments)}` failed. {remedy}")

    def status_of(self, *command: str) -> int:
        return subprocess.run(command, cwd=self.root, env=self.environment, check=False).returncode


def choose_engine(named: str | None) -> str:
    """The one that is named; else Docker, if its engine answers; else Podman."""
    if named not in (None, "", "docker", "podman"):
        raise CommandError("ENGINE: give docker or podman.")
    answers = ["docker", "info", "--format={{.ServerVersion}}"]
    if named != "podman" and shutil.which("docker") and not subprocess.run(answers, capture_output=True).returncode:
        return "docker"
    if named != "docker" and shutil.which("podman"):
        return "podman"
    lack = {"docker": "Docker does not answer", "podman": "Podman was not found"}
    causes = lack[named] if named else " and ".join(lack.values())
    raise CommandError(f"{causes}. Install or start it, or use `roundel dev`, which needs no containers.")


@contextmanager
def open_engine(root: Path) -> Iterator[Engine]:
    """The one that `make up` noted in `.env`, since the data is in its volumes."""
    kept = dotenv_values(root / ".env", interpolate=False)
    # Compose would prefer a variable of the shell's, such as another database's POSTGRES_PASSWORD, to `.env`.
    environment = {name: value for name, value in os.environ.items() if name not in kept}
    if choose_engine(kept.get("ENGINE")) == "docker":
        # In containerd's image store, an attestation gives each build a new id, and Compose would restart everything.
        yield Engine("docker", ["docker", "compose"], root, environment | {"BUILDX_NO_DEFAULT_ATTESTATIONS": "1"})
        return
    compose = install_conda_packages("docker-compose", "docker-compose", failure="Could not install Compose.")
    with _podman_socket() as socket, _checking_health(socket, root):
        environment = {name: value for name, value in environment.items() if not name.startswith("DOCKER_")}
        yield Engine(
            "podman", [f"{compose}/bin/docker-compose"], root, environment | {"DOCKER_HOST": f"unix://{socket}"}
        )


@contextmanager
def _podman_socket() -> Iterator[Path]:
    """Podman's Docker-compatible API. Its containers outlive it, and it ends by itself if this process is killed."""
    with tempfile.TemporaryDirectory(prefix="roundel-") as folder:
        socket = Path(folder, "podman.sock")
        command = ["podman", "--log-level=error", "system", "service", "--time=60", f"unix://{socket}"]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True) as service:
            try:
                wait_until(lambda: socket.exists() or service.poll() is not None, _START_SECONDS)
                if not socket.exists():
                    raise CommandError("`podman system service` did not start. Mend what it or `podman info` reports.")
                yield socket
            finally:
                service.terminate()


@contextmanager
def _checking_health(socket: Path, root: Path) -> Iterator[None]:
    """Podman leaves health checks to systemd's timers. Where there are none, Compose would wait for ever."""
    ours = json.dumps(
        {"label": [f"com.docker.compose.project.working_dir={root}"], "health": ["starting", "unhealthy"]}
    )
    over, transport = Event(), httpx2.HTTPTransport(uds=str(socket))

    def check() -> None:
        with httpx2.Client(transport=transport, base_url="http://podman/v4.0.0/libpod", timeout=30) as podman:
            while not over.wait(_CHECK_SECONDS):
                with suppress(httpx2.HTTPError):
                    for each in podman.get("/containers/json", params={"filters": ours}).raise_for_status().json():
                        podman.get(f"/containers/{each['Id']}/healthcheck")

    Thread(target=check, daemon=True).start()
    try:
        yield
    finally:
        over.set()


if __name__ == "__main__":
    try:
        with open_engine(Path.cwd()) as engine:
            sys.exit(engine.status_of(*engine.compose_command, *sys.argv[1:]))
    except (CommandError, StackError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
