"""The `hooks` section of `roundel.yaml`: incoming webhooks, which a signature authenticates instead of a key."""

from typing import Annotated, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from roundel_contracts.access import DEFAULT_WORKSPACE
from roundel_contracts.base import Json, Name, StrictContract, VariableName, with_hint
from roundel_contracts.signals import SignalName

Scheme: TypeAlias = Literal["stripe", "github", "slack", "standard-webhooks", "hmac-sha256"]

HOOK_FACTS = ("body", "headers")
"""The names that a hook's references and its `when` may begin with."""


class Hook(StrictContract):
    verify: Scheme
    secret: VariableName
    header: Annotated[str, Field(pattern=with_hint(r"^[A-Za-z0-9-]{1,100}$", "Give a header's name."))] | None = None
    """The header that holds the signature, for `hmac-sha256`. By default X-Signature."""
    workspace: Name = DEFAULT_WORKSPACE
    when: dict[str, Json] = Field(default_factory=dict)
    """A condition on the delivery. One that does not match is acknowledged and ignored."""
    id: str | None = None
    """The template that identifies redeliveries. By default the provider's own id, or else the whole body."""
    start: Name | None = None
    signal: SignalName | None = None
    key: str | None = None
    """The key of the signal to send."""
    input: Json = "${body}"
    """The run's input, or the signal's data."""
    metadata: dict[str, Json] = Field(default_factory=dict)
    thread: str | None = None

    @model_validator(mode="after")
    def _keys_go_together(self) -> Self:
        if (self.start is None) == (self.signal is None):
            raise ValueError("Give either `start`, with a definition's name, or `signal`.")
        if (self.signal is None) != (self.key is None):
            raise ValueError("`signal` and `key` go together. Give both or neither.")
        if self.signal and (self.metadata or self.thread):
            raise ValueError("`metadata` and `thread` are a run's, and go with `start`.")
        if self.header and self.verify != "hmac-sha256":
            raise ValueError(f"{self.verify} has a header of its own. Leave `header` out.")
        return self
