"""`make up`: writes what docker-compose.yml needs, builds the image, starts everything and applies the definitions.

Its choices are kept in `.env`, so that a later `make up`, or Compose by itself, needs none of them again.
"""

import os
import secrets
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import yaml
from dotenv import dotenv_values, set_key

from deploy.compose_overrides import WIRING, compose_overrides
from deploy.engine import choose_engine, open_engine
from deploy.images import build_images, project_image
from roundel_cli.commands.project import init
from roundel_cli.errors import CommandError, is_expected
from roundel_contracts.configuration import PROVIDER_KEY_VARIABLES
from roundel_models.wire.access import ANTHROPIC, OPENAI
from roundel_project.configuration import load_configuration
from roundel_project.definitions import read_definitions
from roundel_project.findings import UnreadableSource
from roundel_project.plugins import project_plugins
from roundel_project.sources import read_text
from roundel_project.workflows import workflow_files
from roundel_service import settings
from roundel_stack.files import make_private, write_private

_PASSWORDS = ("POSTGRES_PASSWORD", "NATS_PASSWORD", "ADMIN_KEY", "GRAFANA_PASSWORD")
_PROVIDER_VARIABLES = (*PROVIDER_KEY_VARIABLES, OPENAI.url_variable, ANTHROPIC.url_variable)
"""Taken from the shell. Without its address, a proxy's key and the prompts would go to the provider's own server."""
_OVERRIDES = ".compose/project.yml"
_USER = 10001
_JAEGER = "http://jaeger:4318"


def prepare(root: Path, given: Mapping[str, str], engine: str = "docker") -> dict[str, str]:
    """Write `.env` and the project's own compose file, and give what `.env` then holds. No password ever changes."""
    kept = _variables(root / ".env")
    observe = _switch("OBSERVE", given, "observe" in kept.get("COMPOSE_PROFILES", ""))
    sandbox = _switch("SANDBOX", given, kept.get("SANDBOX") == "yes")
    project = _project(root, given.get("PROJECT"), kept.get("PROJECT_FOLDER"))

    configuration, variables = load_configuration(project), _variables(project / ".env")
    named = configuration.secret_names()
    variables |= {name: given[name] for name in (*named, *_PROVIDER_VARIABLES) if name in given}
    for name in sorted(named - variables.keys()):
        print(f"Warning: roundel.yaml names {name}, which is neither set nor in {project / '.env'}.", file=sys.stderr)
    variables["ROUNDEL_PUBLIC_URL"] = variables.get("ROUNDEL_PUBLIC_URL") or _gateway_url(kept)
    drain_seconds = _settings(variables).drain_seconds

    base = yaml.safe_load((root / "docker-compose.yml").read_text())
    overrides = compose_overrides(
        base, project, configuration, variables, engine=engine, sandbox=sandbox, drain_seconds=drain_seconds
    )
    make_private((root / _OVERRIDES).parent)
    write_private(
        root / _OVERRIDES, f"# Written by `make up`, each time. It holds secrets.\n{yaml.safe_dump(overrides)}"
    )

    own = [file.name for file in root.glob("docker-compose.override.y*ml")]
    endpoint = kept.get("OTLP_ENDPOINT", "")
    wanted = {name: kept.get(name) or secrets.token_hex(24) for name in _PASSWORDS} | {
        "COMPOSE_FILE": os.pathsep.join(["docker-compose.yml", _OVERRIDES, *own]),
        "COMPOSE_PROFILES": "observe" if observe else "",
        "OTLP_ENDPOINT": endpoint if endpoint not in ("", _JAEGER) else _JAEGER if observe else "",
        "SANDBOX": "yes" if sandbox else "no",
        "PROJECT_FOLDER": str(project),
        "PROJECT_USER": _user(project),
        "PROJECT_IMAGE": project_image(project) or "",
        "ENGINE": engine,
        "EXTRAS": given.get("EXTRAS", kept.get("EXTRAS", "")),
    }
    _keep(root / ".env", {name: value for name, value in wanted.items() if kept.get(name) != value})
    return kept | wanted


def start(root: Path, chosen: Mapping[str, str], *, accept: bool = False) -> None:
    """Build, migrate and start the deployment. With `accept`, plugins get what they ask for, with no question."""
    project = Path(chosen["PROJECT_FOLDER"])
    with open_engine(root) as engine:
        build_images(engine, project, chosen["EXTRAS"])
        if not chosen["COMPOSE_PROFILES"]:  # Those of a profile that is off are no orphans, and would be left running.
            engine.compose("--profile=observe", "rm", "--stop", "--force", "prometheus", "jaeger", "grafana")
        engine.compose("run", "--rm", "-T", "migrate")  # `up` would stop the old services before it tried this.
        engine.compose("up", "--detach", "--wait", "--remove-orphans")
        found = read_definitions(project)
        if found.sources or found.errors or workflow_files(project) or project_plugins(project):
            remedy = "Mend what it reports. Where there is no terminal to ask on, `make up ACCEPT=yes` is its --yes."
            engine.compose("run", "--rm", "cli", "apply", "--plugins", *(["--yes"] if accept else []), remedy=remedy)

    url = _gateway_url(chosen)
    print(f"\nRoundel serves {project} at {url}, and its console at {url}/console.")
    print("Its key is ADMIN_KEY in .env. Try: deploy/compose run --rm cli definitions list")
    if chosen["COMPOSE_PROFILES"]:
        print(f"Grafana is at http://{chosen.get('GRAFANA_ADDRESS', '127.0.0.1:3000')}: admin, and GRAFANA_PASSWORD.")
    if chosen["SANDBOX"] == "no":
        print("Plugins, `shell`, `python_repl` and the analyzers need SANDBOX=yes. See docs/deploying.md first.")


def _gateway_url(chosen: Mapping[str, str]) -> str:
    host, _, port = (chosen.get("GATEWAY_ADDRESS") or "7420").rpartition(":")
    return f"http://{'127.0.0.1' if host in ('', '0.0.0.0', '[::]') else host}:{port}"


def _project(root: Path, named: str | None, before: str | None) -> Path:
    """Return the project's folder. Only a first `make up` creates it: later, a missing folder is a typing mistake."""
    project = (root / Path(named or before or "shop").expanduser()).resolve()
    if not before and not project.exists() and project.parent.is_dir():
        with redirect_stdout(StringIO()):
            init(project, as_json=False)
        for made in (project, *project.rglob("*")) if os.geteuid() == 0 else ():
            os.chown(made, _USER, _USER)
        print(f"Made a starter project in {project}.")
    if not project.is_dir():
        raise CommandError(f"PROJECT: there is no folder {project}. `.venv/bin/roundel init FOLDER` makes one.")
    if root.resolve().is_relative_to(project):
        raise CommandError(f"PROJECT: tools would see the passwords in {root}. Give the project a folder of its own.")
    return project


def _settings(variables: Mapping[str, str]) -> settings.Settings:
    """Load the settings as the services will, so that a mistake is named here and not in a container's log."""
    fields = {f"ROUNDEL_{name.upper()}": name for name in settings.Settings.model_fields}
    given = {fields[name]: value for name, value in variables.items() if value and name in fields.keys() - WIRING}
    return settings.load(**{"drain_seconds": settings.Settings.model_fields["drain_seconds"].default, **given})


def _user(project: Path) -> str:
    """The project's owner, so that what tools write is theirs. Never root."""
    owner = project.stat()
    if owner.st_uid == 0:
        print(f"Warning: tools cannot write to root's folder. Try: chown -R 10001:10001 {project}", file=sys.stderr)
    return f"{owner.st_uid or _USER}:{owner.st_gid or _USER}"


def _switch(name: str, given: Mapping[str, str], before: bool) -> bool:
    word = given.get(name, "").strip().lower()
    if word not in ("", "yes", "true", "on", "1", "no", "false", "off", "0"):
        raise CommandError(f"{name}: give yes or no.")
    return word in ("yes", "true", "on", "1") if word else before


def _variables(file: Path) -> dict[str, str]:
    try:
        text = read_text(file) if file.is_file() else ""
    except UnreadableSource as error:
        raise CommandError(f"{file}: {error}") from None
    found = dotenv_values(stream=StringIO(text), interpolate=False)
    return {name: value for name, value in found.items() if value is not None}


def _keep(file: Path, changes: Mapping[str, str]) -> None:
    """Write `changes` to an `.env` file and keep its other lines, in the UTF-8 that compose reads."""
    write_private(file, read_text(file) if file.is_file() else "")
    for name, value in changes.items():
        set_key(file, name, value, quote_mode="auto")


if __name__ == "__main__":
    try:
        accepted = _switch("ACCEPT", os.environ, before=False)
        found = choose_engine(os.environ.get("ENGINE") or _variables(Path(".env")).get("ENGINE"))
        start(Path.cwd(), prepare(Path.cwd(), os.environ, found), accept=accepted)
    except Exception as error:
        if not is_expected(error):
            raise
        sys.exit(str(error))
