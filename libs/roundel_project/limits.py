"""The limits that also apply without a server, so that `validate` and `replay` agree with the services."""

from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from roundel_core.limits import MAX_EVENTS, MAX_FAN_OUT, MAX_NESTING
from roundel_core.validation.context import MAX_DEFINITION_BYTES
from roundel_values.json_values import MAX_DEPTH

MIB = 1024 * 1024
DEEPEST_NESTING = 16
"""The highest `max_nesting`. Steps nest at most 64 deep, and one level of named teams may use several."""


class BadSettings(Exception):
    """Names each variable that is missing or malformed."""


class LimitSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ROUNDEL_", env_ignore_empty=True)

    max_depth: Annotated[int, Field(ge=16, le=MAX_DEPTH)] = MAX_DEPTH
    """The most levels of nesting in a request, a file or a tool's result."""
    max_definition_bytes: PositiveInt = MAX_DEFINITION_BYTES
    """The largest definition, with its YAML aliases expanded."""
    max_nesting: Annotated[int, Field(ge=1, le=DEEPEST_NESTING)] = MAX_NESTING
    """The most levels of named teams, of sub-agents, of delegation and of runs that plugins start.

    `roundel validate` reads this too, from the environment or the project's `.env`.
    """
    max_fan_out: PositiveInt = MAX_FAN_OUT
    """The most items of a `for_each`, and members that a strategy or a Python workflow starts at once.

    Teams inside each other may together start three times as many, or 3,000 if that is more.
    A team lists 1,000 members at most, whatever this is.

    A definition that is sure to start more is refused as invalid. Where the number depends on an input, a condition
    or your own code, the run fails as `too_many_members` as soon as the number is known, before those members start.
    Python workflows inside each other decide one by one, so each has this limit to itself.
    """
    max_run_events: PositiveInt = MAX_EVENTS
    """The most events in one run. A run that reaches this number fails."""
    strategy_seconds: Annotated[float, Field(gt=0, le=10**9)] = 10
    """How long a strategy of your own, or a Python workflow, may take to say what it does next.

    The tools service and `roundel replay` read this.
    """

    @classmethod
    def load(cls, **given: Any) -> Self:
        """Read the settings from the environment. Values in `given` that are not None override it."""
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            lines = [
                f"ROUNDEL_{str(each['loc'][0]).upper()}: {each['msg'].removeprefix('Value error, ')}."
                for each in error.errors()
            ]
            raise BadSettings("\n".join(lines)) from None
