"""What the web console needs besides the rest of the API."""

from roundel_contracts.base import Contract, Instant


class SignInLink(Contract):
    path: str
    """Put it after the gateway's address. It signs one browser in, as the key that asked for it."""
    expires_at: Instant


class ServiceHealth(Contract):
    name: str
    up: bool
    instance: str | None = None
    """The replica that answered."""
