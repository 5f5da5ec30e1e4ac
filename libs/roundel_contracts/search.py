"""The filter for finding runs, and a thread's summary."""

from datetime import UTC
from typing import Annotated

from pydantic import AfterValidator, Field, field_validator, model_validator

from roundel_contracts.base import Contract, Instant, Json, Name, Principal, StrictContract, with_hint
from roundel_contracts.views import THREAD_PATTERN, RunStatus
from roundel_values.masking import names_a_secret

METADATA = "metadata."
"""The prefix of a filter on a key of the metadata."""

Words = Annotated[str, Field(max_length=1000, pattern=with_hint(r"\S", "Give the words to look for."))]
Codes = Annotated[
    str,
    Field(
        max_length=500,
        pattern=with_hint(
            r"^[^,\s]+(,[^,\s]+)*$", "Give codes or globs, with only commas between, such as model_*,timeout"
        ),
    ),
]


def _in_utc(time: Instant) -> Instant:
    try:
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError("Give a time between the years 1 and 9999.") from None


Time = Annotated[Instant, AfterValidator(_in_utc)]


class RunFilter(StrictContract):
    """A filter for runs. A run must match every field that is given."""

    status: RunStatus | None = None
    target: Name | None = None
    thread: Annotated[str, Field(pattern=THREAD_PATTERN)] | None = None
    q: Words | None = None
    """Words of the input, the output or the error, in any order and case."""
    metadata: Annotated[dict[str, Json], Field(max_length=20)] = Field(default_factory=dict)
    """The value that each key must have. A key inside another is `customer.id`."""
    error: Codes | None = None
    """Codes of errors, or globs with `*`, with commas between."""
    started_by: Principal | None = None
    since: Time | None = None
    """The earliest start time. A time without a zone is in UTC."""
    until: Time | None = None
    """The time before which the run started."""

    @model_validator(mode="before")
    @classmethod
    def _as_in_a_query(cls, given: Json) -> Json:
        """Accept `metadata.KEY` beside the other filters, as in a query string."""
        if not isinstance(given, dict) or not isinstance(metadata := given.get("metadata", {}), dict):
            return given
        beside = {name.removeprefix(METADATA): it for name, it in given.items() if name.startswith(METADATA)}
        if twice := beside.keys() & metadata.keys():
            raise ValueError(f"The metadata's key {min(twice)[:100]!r} is given twice. Give one value.")
        return {name: it for name, it in given.items() if not name.startswith(METADATA)} | {
            "metadata": metadata | beside
        }

    @field_validator("metadata")
    @classmethod
    def _plain_values(cls, metadata: dict[str, Json]) -> dict[str, Json]:
        if any(not key or isinstance(value, dict | list) for key, value in metadata.items()):
            raise ValueError('Give each key one text, number, true, false or null, as in {"customer.id": 7}.')
        if hidden := next(filter(names_a_secret, metadata), None):
            raise ValueError(f"{hidden[:100]!r} is named like a secret, and those cannot be searched. Use another key.")
        return metadata


class ThreadSummary(Contract):
    id: str
    runs: int
    """How many runs the thread has had."""
    last_run: str
    target: str
    """The target of the last run."""
    status: RunStatus
    """The status of the last run."""
    updated_at: Instant
    """When the last run started."""
    first_input: Json = None
    """The input of the first run."""
