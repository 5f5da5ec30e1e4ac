"""Finds the agents that a tool's code can reach, so that none runs unrecorded inside a tool."""

import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType

_MAX_OBJECTS = 2000
INSTALLED = tuple(map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))


def reached_from(function: object, kinds: tuple[type, ...], *given: object) -> list[object]:
    """The instances and the subclasses of `kinds` that a function names, itself or through the user's other functions.

    `given` is what it is handed besides, such as its dependencies.
    """
    found, seen, names = list[object](), set[int](), set[str]()
    unread, holders = [function, *given], list[object]()
    while unread and len(seen) < _MAX_OBJECTS:
        if id(value := unread.pop(0)) not in seen:
            seen.add(id(value))
            if isinstance(value, kinds) or (isinstance(value, type) and issubclass(value, kinds)):
                found.append(value)
            else:
                holders.append(value)
                unread += _inside(value, names)
        if not unread:
            unread = [each for holder in holders for each in _attributes(holder, names) if id(each) not in seen]
    return found


def _inside(value: object, names: set[str]) -> Iterator[object]:
    if isinstance(value, FunctionType):
        if not value.__code__.co_filename.startswith(INSTALLED):
            names.update(used := list(_names_in(value.__code__)))
            yield from (value.__globals__[name] for name in used if name in value.__globals__)
            yield from value.__defaults__ or ()
        for cell in value.__closure__ or ():
            with suppress(ValueError):
                yield cell.cell_contents
    elif isinstance(value, MethodType):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, partial):
        yield from (value.func, *value.args, *value.keywords.values())
    elif isinstance(value, dict | list | tuple) and len(value) <= 100:
        yield from list(value.values() if isinstance(value, dict) else value)


def _attributes(holder: object, names: set[str]) -> Iterator[object]:
    """The attributes that the code names, read without running any property."""
    for owner in (holder,) if isinstance(holder, ModuleType | type) else (holder, type(holder)):
        held = getattr(owner, "__dict__", {})
        yield from (held[name] for name in sorted(names) if name in held)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        yield from _names_in(inner) if isinstance(inner, CodeType) else ()
