"""The base classes and field types of all schemas."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from operator import not_
from typing import Annotated, Any, ClassVar, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from roundel_values.digits import TAB, NumberMarkers, decode
from roundel_values.field_docs import describe

Json: TypeAlias = Any
Instant: TypeAlias = datetime

PATTERN_HINTS: dict[str, str] = {}
"""The error message for text that does not match, by regular expression."""


def with_hint(pattern: str, remedy: str) -> str:
    """Register the error message for a pattern, and return the pattern."""
    PATTERN_HINTS[pattern] = remedy
    return pattern


def one_line(longest: int, shortest: int = 1) -> str:
    remedy = f"Use {shortest} to {longest} characters, none of them a control character."
    return with_hint(rf"^[^\x00-\x1f\x7f]{{{shortest},{longest}}}$", remedy)


# Names become parts of NATS subjects, step paths and references, so they hold no dot, slash or space.
NAME_PATTERN = with_hint(
    r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$", "Use 1 to 64 letters, digits, '_' and '-', beginning with a letter or a digit."
)
Name = Annotated[str, Field(pattern=NAME_PATTERN)]

PRINCIPAL_PATTERN = one_line(200)
Principal = Annotated[str, Field(pattern=PRINCIPAL_PATTERN)]

VariableName = Annotated[
    str,
    Field(pattern=with_hint(r"^[A-Za-z_][A-Za-z0-9_]*$", "Give the variable's name, such as MY_KEY, not its value.")),
]
BaseUrl = Annotated[str, Field(pattern=with_hint(r"^https?://", "Begin it with http:// or https://."))]

Seconds = Annotated[float, Field(gt=0, le=10 * 365 * 86400, strict=True)]
Count = Annotated[int, Field(gt=0, strict=True)]


def omit_empty(empty: object) -> Any:
    """A field with the default `empty`, which is left out of the JSON while its value is empty."""
    if empty == {}:  # Pydantic would make a deep copy of a dict default for each instance.
        return Field(default_factory=dict, exclude_if=not_)
    return Field(default=empty, exclude_if=not_)


class Contract(BaseModel):
    """A frozen schema that Roundel writes. Readers ignore keys that a later version added."""

    model_config = ConfigDict(frozen=True, defer_build=True)
    LONG_FIELDS: ClassVar[tuple[str, ...]] = ()
    """The fields that grow with a run. Each holds a contract, or a tuple of them."""

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        validator = cls.__pydantic_validator__
        made: Self = validator.validate_python(decode(content)) if TAB in content else validator.validate_json(content)
        return made

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        schema = handler(core_schema)
        describe(cls, handler.resolve_ref_schema(schema))
        return schema

    def to_bytes(self) -> bytes:
        marks = NumberMarkers()
        content = self.__pydantic_serializer__.to_json(self, context=marks)
        return marks.resolve(content) if marks.found else content

    def to_bytes_in_parts(self) -> bytes:
        """Like `to_bytes`, but one item of the `LONG_FIELDS` at a time, so that a thread can release the GIL."""
        return b"".join(self._parts())

    def _parts(self) -> Iterator[bytes]:
        if not self.LONG_FIELDS:
            yield self.to_bytes()
            return
        marks = NumberMarkers()
        yield marks.resolve(self.__pydantic_serializer__.to_json(self, context=marks, exclude={*self.LONG_FIELDS}))[:-1]
        for name in self.LONG_FIELDS:
            yield f',"{name}":'.encode()
            if isinstance(value := getattr(self, name), Contract):
                yield from value._parts()
                continue
            yield b"["
            for nth, item in enumerate(value):
                yield from (b"," if nth else b"", item.to_bytes())
            yield b"]"
        yield b"}"

    def to_value(self, *, exclude_defaults: bool = False) -> dict[str, Json]:
        """Like `model_dump(mode="json")`, but numbers keep their exact digits."""
        marks = NumberMarkers()
        content = self.__pydantic_serializer__.to_json(self, context=marks, exclude_defaults=exclude_defaults)
        return dict(decode(marks.resolve(content)))


class StrictContract(Contract):
    """A schema that users write, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", defer_build=False)


class Failure(Contract):
    """Why a call, a step or a run did not succeed."""

    code: str
    message: str
    step: str | None = None
    """The path of the step in which the failure began."""
    retryable: bool = False
    """Whether a retry could help. `retries` applies only to such failures."""


def later(instant: Instant, seconds: float | None) -> Instant | None:
    return None if seconds is None else instant + timedelta(seconds=seconds)
