"""Large values in memory, held as pieces that a run's steps share. Each is put together again whenever it is read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from pydantic_core import SchemaSerializer, core_schema

T = TypeVar("T")


@dataclass(frozen=True, slots=True, eq=False)
class Packed(Generic[T]):
    """A large value, stored as shared pieces. It serialises as the value itself."""

    pieces: tuple[bytes, ...] = field(repr=False)
    decode: Callable[[bytes], T]

    def value(self) -> T:
        return self.decode(b"".join(self.pieces))

    def __eq__(self, other: object) -> bool:
        return bool(self.value() == other)

    __pydantic_serializer__: ClassVar[SchemaSerializer] = SchemaSerializer(
        core_schema.any_schema(serialization=core_schema.plain_serializer_function_ser_schema(value))
    )


class Unpacked(Generic[T]):
    """A descriptor for the attribute `NAME`, which unpacks the field `held_NAME` if that is `Packed`."""

    def __init__(self, *, mutable: bool = False) -> None:
        """A `mutable` value stays unpacked once it has been read, so that changes to it last."""
        self._mutable = mutable

    def __set_name__(self, owner: type, name: str) -> None:
        self._field = f"held_{name}"

    def __get__(self, holder: object, owner: Any = None) -> T:
        value: T | Packed[T] = getattr(holder, self._field)
        if isinstance(value, Packed):
            value = value.value()
            if self._mutable:
                self.__set__(holder, value)
        return value

    def __set__(self, holder: object, value: T) -> None:
        setattr(holder, self._field, value)
