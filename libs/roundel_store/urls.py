"""Parses a Postgres URL as managed services print it. asyncpg would send unknown parameters to the server."""

import os
import ssl
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote

import asyncpg

CONNECT_SECONDS = 5

_FOR_OTHER_CLIENTS = {
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "fallback_application_name"),
    *("sslsni", "sslcompression", "load_balance_hosts", "uselibpqcompat"),  # libpq and node-postgres
    *("schema", "connection_limit", "pool_timeout", "supa", "workaround"),  # Prisma and Supabase
}
"""Other clients' parameters, which are ignored. None affects safety or the choice of database."""
_READ_HERE = ("connect_timeout", "channel_binding", "gssencmode", "pgbouncer", "ssl")
_MODES_OF_SSL = {"true": "require", "1": "require", "false": "disable", "0": "disable"}


class DatabaseUrl(NamedTuple):
    dsn: str
    """The URL with only the parameters that asyncpg should see."""
    connect_seconds: float
    through_pgbouncer: bool
    by_system_roots: bool
    """True if the server's certificate is checked against those that this machine trusts."""
    client_certificate: tuple[str, str, str]
    """The paths of the client certificate and its key, and the key's password."""

    async def connect(self, *_: Any, **options: Any) -> Any:
        """Open a connection. asyncpg's pool calls this."""
        context = _system_context(*self.client_certificate) if self.by_system_roots else None
        return await asyncpg.connect(self.dsn, timeout=self.connect_seconds, ssl=context, **options)


def read_url(url: str) -> DatabaseUrl:
    """Parse a database URL. Raises `ValueError`, which names the bad parameter and never quotes the URL."""
    place, _, query = url.partition("?")
    given = dict(parse_qsl(query))
    passed_over = {*_FOR_OTHER_CLIENTS, *_READ_HERE}
    kept = [pair for pair in query.split("&") if pair and unquote(pair.partition("=")[0]) not in passed_over]

    def value(name: str) -> str:
        return given.get(name) or os.environ.get(f"PG{name.upper()}", "")

    if not (seconds := given.get("connect_timeout", "0")).isdecimal():
        raise ValueError("its connect_timeout must be a whole number of seconds")
    if given.get("gssencmode") == "require":
        raise ValueError("its gssencmode=require cannot be met. Use TLS, with sslmode")
    if (binding := given.get("channel_binding", "prefer")) not in ("require", "prefer", "disable"):
        raise ValueError("its channel_binding must be require, prefer or disable")
    if "ssl" in given and "sslmode" not in given:
        kept.append(f"sslmode={_MODES_OF_SSL.get(given['ssl'], given['ssl'])}")
    roots = value("sslrootcert")
    if binding == "require":  # asyncpg has no channel binding. Verifying the certificate stops the same attack.
        roots = roots or "system"
        kept.append("sslmode=verify-full")
    return DatabaseUrl(
        f"{place}?{'&'.join(kept)}".removesuffix("?"),
        int(seconds) or CONNECT_SECONDS,
        given.get("pgbouncer") == "true",
        roots == "system",
        (value("sslcert"), value("sslkey"), given.get("sslpassword", "")),
    )


@cache
def _system_context(certificate: str, key: str, password: str) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.set_alpn_protocols(["postgresql"])
    if certificate:
        context.load_cert_chain(certificate, key or None, lambda: password)
    return context
