"""What a project adds to docker-compose.yml: a worker for each pool, and each service's own variables."""

import copy
import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from deploy.images import project_image
from roundel_contracts.configuration import PROVIDER_KEY_VARIABLES, Configuration
from roundel_contracts.pools import DEFAULT_POOL
from roundel_project.pools import pool_of_server
from roundel_project.sources import entries

_SERVICES = ("gateway", "orchestrator", "tools", "review", "memory", "plugins")
_CALL_MODELS = ("orchestrator", "memory")
_CLOUD_SECRETS = {"bedrock": ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"), "azure-openai": ("AZURE_CLIENT_SECRET",)}
"""What each provider's SDK signs in with, though `roundel.yaml` does not name it."""
_SETTINGS = ("ROUNDEL_", "OTEL_", "SSL_CERT_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
"""How the variables begin that every service gets. The gateway and the review service call outside too."""
WIRING = {
    f"ROUNDEL_{name}"
    for name in (
        *("DATABASE_URL", "NATS_URL", "NATS_CA_FILE", "NATS_CERT_FILE", "NATS_KEY_FILE", "NATS_CREDENTIALS_FILE"),
        *("NATS_REPLICAS", "ADMIN_KEY", "LISTEN", "METRICS_LISTEN", "PROJECT", "DATA", "POOL", "INSTANCE"),
        *("URL", "API_KEY"),
    )
}
"""What a project's `.env` says of these is meant for `roundel dev`, or for a client."""
_FOR_BUBBLEWRAP = {
    "docker": ["seccomp=deploy/sandbox-seccomp.json", "apparmor=unconfined", "systempaths=unconfined"],
    "podman": ["apparmor=unconfined", "unmask=/proc/*"],
}
_AFTER_THE_DRAIN_SECONDS = 20


def compose_overrides(
    base: Mapping[str, Any],
    project: Path,
    configuration: Configuration,
    variables: Mapping[str, str],
    *,
    engine: str,
    sandbox: bool,
    drain_seconds: float,
) -> dict[str, Any]:
    """A compose file to lay over `base`."""
    workers = {DEFAULT_POOL: "tools"} | {pool: f"tools-{pool.lower()}" for pool in configuration.pools}
    services: dict[str, dict[str, Any]] = {name: {} for name in (*_SERVICES, "cli")}
    for pool in configuration.pools:
        services[workers[pool]] = copy.deepcopy(base["services"]["tools"]) | {
            "command": ["serve", "tools", f"--pool={pool}"]
        }
        if image := project_image(project, pool):
            services[workers[pool]]["image"] = image
    for service in services.values():
        if engine == "podman" and os.geteuid():  # Or the project's owner would be somebody else in the container.
            service["userns_mode"] = "keep-id"
        service.setdefault("volumes", []).extend(f"/dev/null:/project/{name}:ro" for name in _env_files(project))

    readers, digest = _readers(configuration, workers), _digest(project)
    running = {*_SERVICES, *workers.values()}
    for name in running:
        # Compose makes a container anew when its labels change, and services read these files only as they start.
        services[name]["labels"] = {"roundel.project": digest}
        services[name]["stop_grace_period"] = f"{round(drain_seconds) + _AFTER_THE_DRAIN_SECONDS}s"
    for variable, value in variables.items():
        unnamed = running if variable.upper().startswith(_SETTINGS) else {*_CALL_MODELS, *workers.values()}
        for name in () if variable in WIRING else readers.get(variable, unnamed):
            services[name].setdefault("environment", {})[variable] = value.replace("$", "$$")
    if sandbox:
        for name in ("plugins", *workers.values()):
            services[name].setdefault("security_opt", []).extend(_FOR_BUBBLEWRAP[engine])
            services[name]["hostname"] = "sandbox"  # Or bubblewrap would have to set it, which Podman forbids.
    return {"services": services}


def _readers(configuration: Configuration, workers: Mapping[str, str]) -> dict[str, set[str]]:
    """The services that use each secret that the project names."""
    memory, pools = configuration.memory, configuration.pools
    search, servers = configuration.web_search, configuration.mcp_servers
    uses = [
        (PROVIDER_KEY_VARIABLES, _CALL_MODELS),
        ([model.api_key_env for model in configuration.models.values()], _CALL_MODELS),
        *((_CLOUD_SECRETS.get(model.provider, ()), _CALL_MODELS) for model in configuration.models.values()),
        ([each.api_key_env for each in (memory.embedder, memory.store) if each], ["memory"]),
        ([search.api_key_env] if search else [], ["tools"]),
        ([hook.secret for hook in configuration.hooks.values()], ["gateway"]),
        ([oidc.client_secret_env] if (oidc := configuration.auth.oidc) else [], ["gateway"]),
        ([channel.url_env for channel in configuration.notify.values()], ["review"]),
        (["ROUNDEL_SIGNING_KEY"], ["gateway"]),
        (["ROUNDEL_PUBLIC_URL"], ["gateway", "review", "cli"]),
        (configuration.shared_secrets, workers.values()),
        *((pool.secrets, [workers[name]]) for name, pool in pools.items()),
        *((server.secret_names(), [workers[pool_of_server(name, pools)]]) for name, server in servers.items()),
    ]
    readers: dict[str, set[str]] = {}
    for secrets, services in uses:
        for secret in filter(None, secrets):
            readers.setdefault(secret, set()).update(services)
    return readers


def _env_files(project: Path) -> list[str]:
    """List the `.env` files to hide from the containers. A link that leads outside the project shows nothing."""
    files = {file.resolve() for pattern in (".env", ".env.*", ".envrc") for file in project.glob(pattern)}
    inside = (file for file in files if file.is_file() and file.is_relative_to(project))
    return sorted(file.relative_to(project).as_posix().replace("$", "$$") for file in inside)


def _digest(project: Path) -> str:
    files = entries(project, "roundel.yaml", "roundel.yml", ".mcp.json")
    for folder, inner, names in os.walk(project):  # Tools, strategies and workflows may import any of its modules.
        inner[:] = sorted(name for name in inner if name[0] != "." and name not in ("site-packages", "node_modules"))
        modules = (Path(folder, name) for name in sorted(names) if name.lower().endswith(".py"))
        files += (file for file in modules if os.access(file, os.R_OK) and file.is_file())
    return hashlib.sha256(repr([(file.name, file.read_bytes()) for file in files]).encode()).hexdigest()[:16]
