"""The schemas that only the web console uses."""

from roundel_contracts.base import Contract, Instant


class SignInLink(Contract):
    path: str
    """A path on the gateway that signs one browser in, as the key that requested the link."""
    expires_at: Instant


class ServiceHealth(Contract):
    name: str
    up: bool
    instance: str | None = None
    """The replica that answered."""
