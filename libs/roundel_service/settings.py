"""The services' settings. Each is an environment variable: `ROUNDEL_` and its name in capitals."""

import os
import re
from base64 import b64decode
from difflib import get_close_matches
from pathlib import Path
from secrets import token_hex
from typing import Annotated, Literal
from urllib.parse import parse_qsl, urlsplit

from pydantic import (
    DirectoryPath,
    Field,
    FilePath,
    PositiveInt,
    SecretStr,
    ValidationInfo,
    field_validator,
)

from roundel_project.limits import MIB, BadSettings, LimitSettings
from roundel_values.json_values import MAX_VALUES

__all__ = ["MIB", "BadSettings", "Settings", "load"]

_MAX_SECONDS = 10**9
"""The upper bound of any duration: far more than is of use, and within what Postgres and NATS can hold."""
Seconds = Annotated[float, Field(gt=0, le=_MAX_SECONDS)]


class Settings(LimitSettings):
    database_url: SecretStr | None = None
    """The URL of Postgres 15 or later. Without it, `roundel dev` starts its own."""
    nats_url: SecretStr | None = None
    """The URL of NATS 2.9 or later with JetStream, or several with commas between.

    Without it, `roundel dev` starts its own.
    """
    nats_ca_file: FilePath | None = None
    """The CA that NATS's certificate is checked by. By default, the system's."""
    nats_cert_file: FilePath | None = None
    """A client certificate, for a NATS that asks for one."""
    nats_key_file: FilePath | None = None
    """The key of the client certificate for NATS, unless it is in the certificate's file."""
    nats_credentials_file: FilePath | None = None
    """A NATS user's `.creds` file."""
    project: DirectoryPath = Path()
    """The folder that holds `roundel.yaml` and `tools/`."""
    data: Path | None = None
    """The data folder of `roundel dev`; by default `.roundel` in the project."""
    admin_key: SecretStr | None = None
    """The key that may do anything in any workspace. Without it, `roundel dev` makes one."""
    encryption_keys: SecretStr | None = None
    """Keys of 32 random bytes in base64, with commas between. The first encrypts what runs store."""
    signing_key: SecretStr | None = None
    """The key with which the gateway signs checkpoints of the log: 32 random bytes in base64."""
    listen: str | None = None
    """The `host:port` to serve on. By default loopback, with 7420 for the gateway and 7421 to 7425 for the others."""
    public_url: str = "http://127.0.0.1:7420"
    """The gateway's URL as people's browsers reach it, for links. `roundel dev` uses its own address."""
    metrics_listen: str | None = None
    """A `host:port` for `/metrics`. If it is set, `/metrics` is served there alone, and the API is not."""
    instance: str = Field(default_factory=lambda: token_hex(6))
    """The name of this process. A process that restarts under the same name takes its shards back at once."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least level that is logged."""
    trace_content: bool = False
    """Whether spans hold prompts, answers, arguments and results. Erasure does not reach them there."""
    drain_seconds: Annotated[float, Field(ge=0, le=_MAX_SECONDS)] = 130
    """How long calls in flight get to finish after SIGTERM."""

    database_connections: Annotated[int, Field(ge=3)] = 10
    """The most connections to Postgres that one process opens."""
    database_statement_cache: bool = True
    """Whether prepared statements are cached. Set it to false behind PgBouncer in transaction mode."""
    nats_replicas: Annotated[int, Field(ge=1, le=5)] = 1
    """Copies of each JetStream stream; 3 on a cluster. Used when a stream is made."""
    nats_retention_seconds: Annotated[float, Field(ge=1, le=_MAX_SECONDS)] = 86400
    """How long the stream `ROUNDEL_EVENTS` keeps an event. Used when the stream is made."""
    nats_retention_bytes: Annotated[int, Field(gt=0, lt=2**63)] = 1024 * MIB
    """How much the stream `ROUNDEL_EVENTS` keeps. Used when the stream is made."""
    lease_seconds: Annotated[float, Field(ge=1, le=_MAX_SECONDS)] = 8
    """How long an orchestrator's shards, and a worker's claims, outlast its silence."""
    redelivery_seconds: Annotated[float, Field(ge=0.5, le=_MAX_SECONDS)] = 8
    """How long after a worker's silence its calls go to another."""

    retention_days: Annotated[float, Field(gt=0, le=100_000)] | None = None
    """Runs that ended more than this many days ago are erased. By default, none is."""

    signal_days: Annotated[float, Field(gt=0, le=3660)] = 7
    """How long a signal is kept for a run to take."""
    max_signals: PositiveInt = 10_000
    """The most signals that one workspace keeps and no run has taken. Beyond it, a signal gets 429."""

    max_body_bytes: PositiveInt = 8 * MIB
    """The largest HTTP request, and the most that a Python workflow passes to a step or returns."""
    max_upload_bytes: PositiveInt = 64 * MIB
    """The largest request that carries files: documents, a bundle or an exported run."""
    max_result_bytes: PositiveInt = 32 * MIB
    """The largest result of a tool, and the most that a Python workflow passes to the steps that begin together."""
    max_values: PositiveInt = MAX_VALUES
    """The most JSON values in an HTTP request, a tool's result, or what a Python workflow passes on at one moment.

    Each string, number, list and object is one. More values lengthen the pauses that other runs feel.
    """
    max_active_runs: PositiveInt = 5000
    """The most runs on one orchestrator, not counting those that wait or sleep.

    Beyond it, new runs get 429, and the others go on.
    """
    max_queued_runs: PositiveInt = 100_000
    """The most runs that wait for one key of a `concurrency_limit`. Beyond it, that key's new runs get 429."""
    max_requests: PositiveInt = 10_000
    """The most HTTP requests and event streams open on one gateway. Beyond it, a request gets 429."""
    workspace_active_runs: PositiveInt = 4000
    """The most active runs of one workspace on each orchestrator, unless the workspace has a limit of its own.

    Keep it below `ROUNDEL_MAX_ACTIVE_RUNS`.
    """
    workspace_open_requests: PositiveInt = 8000
    """The most open requests of one workspace on each gateway, unless the workspace has a limit of its own.

    Keep it below `ROUNDEL_MAX_REQUESTS`.
    """
    workspace_requests_per_second: PositiveInt | None = None
    """The most requests a second of one workspace on each gateway, unless the workspace has a limit of its own."""
    cors_origins: str = ""
    """The origins whose pages may call the gateway, such as `https://app.example.com`, with commas between; or `*`."""
    pool: str = "default"
    """The pool whose tools this worker serves, or `*` for all, as in `roundel dev`."""
    memory_seconds: Seconds = 60
    """How long a step waits for its context from the memory service."""
    plugin_processes: Annotated[int, Field(ge=4)] = 32
    """The most plugin processes that one plugins service keeps. A call waits 30 s for one.

    A workspace has a quarter of them at once, and as many again for the runs that its plugins start.
    """
    plugin_memory_mb: Annotated[int, Field(ge=32)] = 256
    """The memory that one plugin process may use, with its children."""
    plugin_idle_seconds: Seconds = 300
    """How long a plugin process is kept warm after its last call."""
    tool_slots: PositiveInt = 100
    """The most tool calls that one worker executes at once."""
    tool_memory_mb: Annotated[int, Field(ge=16)] = 4096
    """How much a process that runs your tools or workflows may grow."""
    tool_seconds: Seconds = 120
    """How long one tool call may take, unless its tool says otherwise."""
    resource_seconds: Seconds = 300
    """How long a tool call may wait for its `resource`."""
    import_seconds: Seconds = 30
    """How long a file of tools may take to import."""

    @field_validator("database_url", "nats_url", "admin_key", "encryption_keys", "signing_key", mode="before")
    @classmethod
    def _without_a_line_end(cls, secret: object) -> object:
        """Strip whitespace, since a secret that was made from a file often ends in a newline."""
        return secret.strip() or None if isinstance(secret, str) else secret

    @field_validator("admin_key")
    @classmethod
    def _fit_for_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        if key and not re.fullmatch(r"[ -~]+", key.get_secret_value()):
            raise ValueError("give one line of ASCII, since no client could send anything else")
        return key

    @field_validator("encryption_keys", "signing_key")
    @classmethod
    def _keys_in_base64(cls, given: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        keys = _listed(given)
        if not all(re.fullmatch(r"[A-Za-z0-9+/]{43}=", key) for key in keys):
            raise ValueError("give each key as 32 bytes in base64, as `openssl rand -base64 32` prints them")
        if keys[1:] and info.field_name == "signing_key":
            raise ValueError("give one key")
        return given

    @field_validator("database_url")
    @classmethod
    def _a_postgres_url(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("postgres://", "postgresql://")):
            raise ValueError("give a URL that begins with postgresql://")
        query = dict(parse_qsl(url.get_secret_value().partition("?")[2])) if url else {}
        for name in ("sslrootcert", "sslcert", "sslkey") if url else ():
            file = query.get(name) or os.environ.get(f"PG{name.upper()}")
            if file and (name, file) != ("sslrootcert", "system") and not os.access(file, os.R_OK):
                raise ValueError(f"its {name}, or PG{name.upper()}, names {file}, which cannot be read")
        if url:
            from roundel_store.urls import read_url  # Here, since a command that needs no database is spared asyncpg.

            read_url(url.get_secret_value())
        return url

    @field_validator("nats_url")
    @classmethod
    def _a_nats_url(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not all(map(_is_nats_server, url.get_secret_value().split(","))):
            raise ValueError("give nats://HOST:PORT or tls://HOST:PORT for each server, and percent-encode a password")
        return url

    @field_validator("listen", "metrics_listen")
    @classmethod
    def _host_and_port(cls, listen: str | None) -> str | None:
        if listen and not (re.fullmatch(r".*:\d{1,5}", listen) and int(listen.rpartition(":")[2]) < 65536):
            raise ValueError("give host:port, such as 0.0.0.0:7420")
        return listen

    @field_validator("public_url")
    @classmethod
    def _an_origin(cls, url: str) -> str:
        if not re.fullmatch(r"https?://[A-Za-z0-9.:\[\]_-]+/?", url.strip()):
            raise ValueError("give a scheme and a host with no path, such as https://roundel.example.com")
        return url.strip().rstrip("/")

    @field_validator("log_level", mode="before")
    @classmethod
    def _in_any_case(cls, level: str) -> str:
        return level.lower()

    def require(self, *names: str) -> None:
        if missing := [f"ROUNDEL_{name.upper()}" for name in names if getattr(self, name) is None]:
            raise BadSettings(f"Set {' and '.join(missing)}. (`roundel dev` needs none, and migrates by itself.)")

    def secrets(self) -> list[str]:
        whole = [value.get_secret_value() for _, value in self if isinstance(value, SecretStr)]
        return [*whole, *_listed(self.encryption_keys)]

    def keys_for_encryption(self) -> list[bytes]:
        return [b64decode(key) for key in _listed(self.encryption_keys)]


def _listed(keys: SecretStr | None) -> list[str]:
    return keys.get_secret_value().replace(",", " ").split() if keys else []


def misspelt() -> dict[str, str]:
    """Map each variable that is nearly a setting's name to that name. Other variables may be a project's own."""
    known = [*Settings.model_fields, "url", "api_key", "workspace"]
    given = {name: name[8:].lower() for name in os.environ if name.upper().startswith("ROUNDEL_")}
    near = {name: get_close_matches(rest, known, n=1, cutoff=0.8) for name, rest in given.items() if rest not in known}
    return {name: f"ROUNDEL_{meant[0].upper()}" for name, meant in near.items() if meant}


def _is_nats_server(url: str) -> bool:
    try:
        parts = urlsplit(url.strip())
        return parts.scheme in ("nats", "tls") and bool(parts.hostname) and parts.port != 0 and parts.path in ("", "/")
    except ValueError:
        return False


load = Settings.load
