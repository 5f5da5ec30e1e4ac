"""JSON numbers that keep their written digits, so that `10.50` or `2.000000000000000075` reaches a Decimal.

Nearly every number prints as it was written, and is a plain `int` or `float`. Any other is a `WrittenNumber`. In the
log and on the bus it is a JSON number with those digits and a tab before it. Compact JSON holds no other tab, so a
reader learns by one search for a byte that it can take the fast parser.
"""

import json
import math
import operator
import re
from collections.abc import Callable
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal, InvalidOperation
from secrets import token_hex
from typing import Any, Self

from pydantic_core import SchemaSerializer, core_schema, from_json, to_json, to_jsonable_python

LONGEST_NUMBER = 4000
TAB = b"\t"

_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)
_MARK = token_hex(16)
_MARKED = re.compile(f'"{_MARK}([^"]*)"'.encode())


class NumberMarkers:
    """The context of one serialisation. Pydantic cannot write a raw number, so it writes a marked string."""

    found = False

    def __bool__(self) -> bool:
        """False, so that other serializers see no context."""
        return False

    def resolve(self, content: bytes, lead: bytes = TAB) -> bytes:
        """The JSON with a number for each marked string."""
        return _MARKED.sub(lead + rb"\1", content) if self.found else content


def _serialise(value: "WrittenNumber", info: core_schema.SerializationInfo[Any]) -> object:
    if not isinstance(info.context, NumberMarkers):
        return float(value)
    info.context.found = True
    return _MARK + value.text


def _exactly(compare: Callable[[Any, Any], bool]) -> Callable[["WrittenNumber", Any], Any]:
    def method(self: "WrittenNumber", other: Any) -> Any:
        if isinstance(other, float):
            return compare(self.exact, Decimal(str(other))) if math.isfinite(other) else compare(float(self), other)
        return compare(self.exact, other) if isinstance(other, int | Decimal) else NotImplemented

    return method


class WrittenNumber(float):
    """A float that prints as it was written, and compares by that exact value. Make one with `number`."""

    __slots__ = ("text",)
    __pydantic_serializer__ = SchemaSerializer(
        core_schema.any_schema(
            serialization=core_schema.plain_serializer_function_ser_schema(_serialise, info_arg=True, when_used="json")
        )
    )
    text: str

    def __new__(cls, text: str) -> Self:
        made = super().__new__(cls, text)
        made.text = text
        return made

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.text,)

    def __repr__(self) -> str:
        return self.text

    def __int__(self) -> int:
        return int(self.exact)

    def is_integer(self) -> bool:
        return self.exact == self.exact.to_integral_value()

    @property
    def exact(self) -> Decimal:
        return Decimal(self.text)

    @property
    def fits_float(self) -> bool:
        """True if a plain float has the same value, and only spells it otherwise, as with `10.50`."""
        return self.exact == Decimal(repr(float(self)))

    @property
    def canonical(self) -> str:
        """The same text for every spelling of this value."""
        shortest = self.exact.normalize(_EXACT)
        return format(shortest, "f" if abs(shortest.adjusted()) < 100 else "e")

    __eq__, __ne__, __hash__ = _exactly(operator.eq), _exactly(operator.ne), float.__hash__
    __lt__, __le__ = _exactly(operator.lt), _exactly(operator.le)
    __gt__, __ge__ = _exactly(operator.gt), _exactly(operator.ge)


def number(text: str) -> float:
    """A JSON number that has a fraction or an exponent, as `parse_float` wants it. Raises `ValueError`."""
    plain = float(text)
    if repr(plain) == text:
        return plain
    try:
        if math.isfinite(plain) and len(text) <= LONGEST_NUMBER:
            return plain if Decimal(text).as_tuple() == Decimal(repr(plain)).as_tuple() else WrittenNumber(text)
    except InvalidOperation:  # The exponent is too large for a Decimal.
        pass
    raise ValueError(f"{text[:40]} is not a number that JSON can hold")


def plain_if_equal(value: float) -> float:
    """A plain float, unless that would round the value. Some libraries in users' code refuse a float subclass."""
    return float(value) if isinstance(value, WrittenNumber) and value.fits_float else value


def dumps(value: Any, **options: Any) -> str:
    """Like `json.dumps`, but it keeps numbers' digits and accepts Pydantic models."""
    marks = NumberMarkers()

    def marked(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: marked(member) for key, member in item.items()}
        if isinstance(item, (list, tuple)):
            return [marked(member) for member in item]
        return plain(item) if isinstance(item, WrittenNumber) else item

    def plain(item: Any) -> Any:
        return to_jsonable_python(item, context=marks)

    text = json.dumps(marked(value), default=plain, **options)
    return marks.resolve(text.encode(), b"").decode() if marks.found else text


def holds_written(value: Any) -> bool:
    """Whether there is a `WrittenNumber` anywhere in a JSON value."""
    if isinstance(value, dict):
        return any(map(holds_written, value.values()))
    if isinstance(value, (list, tuple)):
        return any(map(holds_written, value))
    return type(value) is WrittenNumber


def encode(value: Any, *, lead: bytes = TAB, **options: Any) -> bytes:
    """Pydantic's `to_json`, keeping digits. Text for a person or a model needs no `lead` before such a number."""
    marks = NumberMarkers()
    return marks.resolve(to_json(value, context=marks, **options), lead)


def decode(content: bytes) -> Any:
    """The value of JSON that `encode` or a contract's `to_bytes` wrote."""
    return json.loads(content, parse_float=number) if TAB in content else from_json(content, cache_strings="keys")


def decode_for_user(content: bytes) -> Any:
    """Like `decode`, but with plain floats wherever they have the same value."""
    if TAB not in content:
        return from_json(content)
    return json.loads(content, parse_float=lambda text: plain_if_equal(number(text)))
