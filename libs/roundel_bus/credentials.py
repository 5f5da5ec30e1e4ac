"""Authentication with NATS: a password or a token in the URL, TLS certificates, or a user's JWT."""

import re
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from nats import errors
from nats.aio.client import RawCredentials

from roundel_contracts.problems import Unavailable

_JWT = re.compile(rb"BEGIN NATS USER JWT-+\s+([\w.-]+)")
_SEED = re.compile(rb"BEGIN USER NKEY SEED-+\s+(SU[A-Z2-7]{56})\s")


class NatsRefused(Unavailable):
    """NATS refuses the connection or a stream. Retrying cannot help until a setting changes."""

    def __init__(self, detail: str) -> None:
        super().__init__(detail, "bus_unavailable")


@dataclass(frozen=True)
class Credentials:
    ca: Path | None = None
    certificate: Path | None = None
    key: Path | None = None
    user: Path | None = None

    def options(self, url: str) -> dict[str, Any]:
        """The options for nats-py's `connect`. A CA or a certificate makes TLS mandatory."""
        return {"tls": self._tls(), "user_credentials": self._user(), **_login(url)}

    def _tls(self) -> ssl.SSLContext | None:
        if self.key and not self.certificate:
            raise NatsRefused("ROUNDEL_NATS_KEY_FILE is of no use alone. Set ROUNDEL_NATS_CERT_FILE too.")
        if not (self.ca or self.certificate):
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca)
        except OSError as error:
            raise NatsRefused(f"ROUNDEL_NATS_CA_FILE: give a readable certificate in PEM ({error}).") from None
        try:
            if self.certificate:
                context.load_cert_chain(self.certificate, self.key, password="")  # Or OpenSSL would prompt.
        except OSError as error:
            names = "ROUNDEL_NATS_CERT_FILE and ROUNDEL_NATS_KEY_FILE"
            raise NatsRefused(f"{names}: give a certificate and its key, in PEM with no password ({error}).") from None
        return context

    def _user(self) -> RawCredentials | None:
        """The `.creds` file, parsed here because nats-py hangs on a file without a JWT and misreads one with CRLF."""
        if self.user is None:
            return None
        try:
            content = self.user.read_bytes().replace(b"\0", b"")  # It is ASCII, even when saved as UTF-16.
        except OSError as error:
            raise NatsRefused(f"ROUNDEL_NATS_CREDENTIALS_FILE cannot be read: {error.strerror}.") from None
        jwt, seed = _JWT.search(content), _SEED.search(content + b"\n")
        if not (jwt and seed):
            raise NatsRefused("ROUNDEL_NATS_CREDENTIALS_FILE: give a .creds file, with a user's JWT and seed.")
        return RawCredentials(f"BEGIN NATS USER JWT\n{jwt[1].decode()}\nBEGIN USER NKEY SEED\n{seed[1].decode()}\n\n")


def _login(url: str) -> dict[str, str]:
    """The login in the URL, decoded, which nats-py does not do. Servers with different logins are left to nats-py."""
    logins = {(parts.username, parts.password) for parts in map(urlsplit, url.split(",")) if parts.username}
    if len(logins) != 1:
        return {}
    ((user, password),) = logins
    return {"token": unquote(user)} if password is None else {"user": unquote(user), "password": unquote(password)}


def refusal(error: Exception) -> NatsRefused | None:
    """The error for the operator, if a connection failed on TLS or on credentials."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return NatsRefused(
            f"NATS's certificate is not trusted: {error.verify_message.rstrip('.')}. "
            "Check ROUNDEL_NATS_CA_FILE, and the host's name in ROUNDEL_NATS_URL."
        )
    if isinstance(error, ssl.SSLError) and "ALERT" in str(error):
        return NatsRefused(f"NATS refuses TLS ({error.reason}). Check ROUNDEL_NATS_CERT_FILE.")
    if isinstance(error, errors.SecureConnWantedError):
        return NatsRefused("NATS offers no TLS, which ROUNDEL_NATS_URL or ROUNDEL_NATS_CA_FILE asks for.")
    if "authorization violation" in str(error).lower():
        return NatsRefused(
            "NATS refuses these credentials. Check the password or token in ROUNDEL_NATS_URL, which is "
            "percent-encoded, or ROUNDEL_NATS_CREDENTIALS_FILE."
        )
    return None
