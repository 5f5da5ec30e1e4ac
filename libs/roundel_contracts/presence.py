"""Who is looking at a run or a review."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from roundel_contracts.base import Contract, Instant, StrictContract


class Looking(StrictContract):
    run: str | None = None
    review: str | None = None
    seconds: Annotated[float, Field(ge=1, le=300, strict=True)] = 30
    """How long the presence lasts. Send it again before then."""

    @model_validator(mode="after")
    def _at_one_thing(self) -> Self:
        if (self.run is None) == (self.review is None):
            raise ValueError("Name either a `run` or a `review`.")
        return self


class Presence(Contract):
    principal: str
    run: str
    """The run being viewed, or the run of the review being viewed."""
    review: str | None = None
    since: Instant
    expires_at: Instant
