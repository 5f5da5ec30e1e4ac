"""`make up`: writes what docker-compose.yml needs, builds the image, starts everything and applies the definitions.

Its choices are kept in `.env`, so that a later `make up`, or `docker compose` by itself, needs none of them again.
"""

import os
import secrets
import shutil
import subprocess
import sys
from collections.abc import Mapping
from io import StringIO
from pathlib import Path

import yaml
from dotenv import dotenv_values, set_key

from deploy.fitting import WIRING, fit
from roundel_cli.failing import Stop, is_expected
from roundel_contracts.configuration import USUAL_KEYS
from roundel_project.configuration import load_configuration
from roundel_project.definitions import read_definitions
from roundel_project.findings import Unreadable
from roundel_project.sources import read_text
from roundel_service import settings
from roundel_stack.files import make_private, write_private

_PASSWORDS = ("POSTGRES_PASSWORD", "NATS_PASSWORD", "ADMIN_KEY", "GRAFANA_PASSWORD")
_FITTED = ".compose/project.yml"
_PROJECT_IMAGE = "localhost/roundel-project:latest"
_JAEGER = "http://jaeger:4318"


def prepare(root: Path, given: Mapping[str, str]) -> dict[str, str]:
    """Write `.env` and the project's own compose file, and give what `.env` then holds. No password ever changes."""
    kept = _variables(root / ".env")
    project = _project(root, given.get("PROJECT") or kept.get("PROJECT_FOLDER"))
    observe = _switch("OBSERVE", given, "observe" in kept.get("COMPOSE_PROFILES", ""))
    sandbox = _switch("SANDBOX", given, kept.get("SANDBOX") == "yes")

    configuration, variables = load_configuration(project), _variables(project / ".env")
    named = configuration.secret_names()
    variables |= {name: given[name] for name in (*named, *USUAL_KEYS) if name in given}
    for name in sorted(named - variables.keys()):
        print(f"Warning: roundel.yaml names {name}, which is neither set nor in {project / '.env'}.", file=sys.stderr)
    drain_seconds = _settings(variables).drain_seconds

    base = yaml.safe_load((root / "docker-compose.yml").read_text())
    fitted = fit(base, project, configuration, variables, sandbox=sandbox, drain_seconds=drain_seconds)
    make_private((root / _FITTED).parent)
    write_private(root / _FITTED, f"# Written by `make up`, each time. It holds secrets.\n{yaml.safe_dump(fitted)}")

    own = [file.name for file in root.glob("docker-compose.override.y*ml")]
    endpoint = kept.get("OTLP_ENDPOINT", "")
    wanted = {name: kept.get(name) or secrets.token_hex(24) for name in _PASSWORDS} | {
        "COMPOSE_FILE": os.pathsep.join(["docker-compose.yml", _FITTED, *own]),
        "COMPOSE_PROFILES": "observe" if observe else "",
        "OTLP_ENDPOINT": endpoint if endpoint not in ("", _JAEGER) else _JAEGER if observe else "",
        "SANDBOX": "yes" if sandbox else "no",
        "PROJECT_FOLDER": str(project),
        "PROJECT_USER": _user(project),
        "PROJECT_IMAGE": _PROJECT_IMAGE if (project / "requirements.txt").is_file() else "",
    }
    _keep(root / ".env", {name: value for name, value in wanted.items() if kept.get(name) != value})
    return kept | wanted


def start(root: Path, chosen: Mapping[str, str]) -> None:
    def docker(*arguments: str) -> None:
        # Compose would prefer a variable of the shell's, such as another database's POSTGRES_PASSWORD, to `.env`.
        environment = {name: value for name, value in os.environ.items() if name not in chosen}
        if subprocess.run(["docker", *arguments], cwd=root, env=environment, check=False).returncode:
            raise Stop(f"`docker {' '.join(arguments)}` failed. Mend what it or `docker compose logs` reports.")

    if not shutil.which("docker"):
        raise Stop("Docker was not found. Install it with its compose plugin, or use `roundel dev`, which needs none.")
    project = Path(chosen["PROJECT_FOLDER"])
    docker("compose", "build", "migrate")
    if chosen["PROJECT_IMAGE"]:
        docker("build", "--file", "deploy/project.Dockerfile", "--tag", _PROJECT_IMAGE, str(project))
    if not chosen["COMPOSE_PROFILES"]:  # Those of a profile that is off are no orphans, and would be left running.
        docker("compose", "--profile=observe", "rm", "--stop", "--force", "prometheus", "jaeger", "grafana")
    docker("compose", "up", "--detach", "--wait", "--remove-orphans")
    if (found := read_definitions(project)).sources or found.errors:
        docker("compose", "run", "--rm", "-T", "cli", "apply")

    url = f"http://{chosen.get('GATEWAY_ADDRESS', '127.0.0.1:7420')}"
    print(f"\nRoundel serves {project} at {url}, and its console at {url}/console.")
    print("Its key is ADMIN_KEY in .env. Try: docker compose run --rm cli definitions list")
    if chosen["COMPOSE_PROFILES"]:
        print(f"Grafana is at http://{chosen.get('GRAFANA_ADDRESS', '127.0.0.1:3000')}: admin, and GRAFANA_PASSWORD.")
    if chosen["SANDBOX"] == "no":
        print("Plugins, `shell`, `python_repl` and the analyzers need SANDBOX=yes. See docs/deploying.md first.")


def _project(root: Path, named: str | None) -> Path:
    if not named:
        raise Stop("Name a project: make up PROJECT=path/to/project. `.venv/bin/roundel init FOLDER` makes one.")
    project = (root / Path(named).expanduser()).resolve()
    if not project.is_dir():
        raise Stop(f"PROJECT: there is no folder {project}. `.venv/bin/roundel init FOLDER` makes one.")
    if root.resolve().is_relative_to(project):
        raise Stop(f"PROJECT: tools would see the passwords in {root}. Give the project a folder of its own.")
    return project


def _settings(variables: Mapping[str, str]) -> settings.Settings:
    """As the services will have them, so that a mistake is named here and not in a container's log."""
    fields = {f"ROUNDEL_{name.upper()}": name for name in settings.Settings.model_fields}
    given = {fields[name]: value for name, value in variables.items() if value and name in fields.keys() - WIRING}
    return settings.load(**{"drain_seconds": settings.Settings.model_fields["drain_seconds"].default, **given})


def _user(project: Path) -> str:
    """The project's owner, so that what tools write is theirs. Never root."""
    owner = project.stat()
    if owner.st_uid == 0:
        print(f"Warning: tools cannot write to root's folder. Try: chown -R 10001:10001 {project}", file=sys.stderr)
    return f"{owner.st_uid or 10001}:{owner.st_gid or 10001}"


def _switch(name: str, given: Mapping[str, str], before: bool) -> bool:
    word = given.get(name, "").strip().lower()
    if word not in ("", "yes", "true", "on", "1", "no", "false", "off", "0"):
        raise Stop(f"{name}: give yes or no.")
    return word in ("yes", "true", "on", "1") if word else before


def _variables(file: Path) -> dict[str, str]:
    try:
        text = read_text(file) if file.is_file() else ""
    except Unreadable as error:
        raise Stop(f"{file}: {error}") from None
    found = dotenv_values(stream=StringIO(text), interpolate=False)
    return {name: value for name, value in found.items() if value is not None}


def _keep(file: Path, changes: Mapping[str, str]) -> None:
    """Its other lines stay, in the UTF-8 that compose reads."""
    write_private(file, read_text(file) if file.is_file() else "")
    for name, value in changes.items():
        set_key(file, name, value, quote_mode="auto")


if __name__ == "__main__":
    try:
        start(Path.cwd(), prepare(Path.cwd(), os.environ))
    except Exception as error:
        if not is_expected(error):
            raise
        sys.exit(str(error))
