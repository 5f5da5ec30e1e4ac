"""Finds the tools that keep state in memory, since those that could share any must run in one process.

It follows the names in each tool's code and hooks, through the project's functions, classes and objects. Whatever it
cannot tell to be constant counts as state. State inside an installed package's modules is not seen, unless the
import left something that no fork would have.
"""

import ast
import dis
import logging
import os
import random
import re
import sys
from abc import ABC
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import is_dataclass
from datetime import date, time, timedelta, tzinfo
from enum import Enum
from functools import cache, partial
from itertools import islice, pairwise
from numbers import Number
from pathlib import Path, PurePath
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any, Generic, get_args
from uuid import UUID

from pydantic import BaseModel, SecretStr, TypeAdapter
from pydantic_settings import BaseSettings

from roundel.tools import Tool
from roundel_contracts.conversation import compensation_of
from roundel_project.findings import UnreadableSource
from roundel_project.module_tools import code_of
from roundel_project.sources import read_text

_CONSTANT = (
    *(type(None), Number, str, bytes, range, PurePath, re.Pattern, Enum, date, time, timedelta, tzinfo, UUID),
    *(SecretStr, TypeAdapter, logging.Logger, ContextVar, type(os.environ), random.SystemRandom),
)
_CONSTANT_FROM = ("structlog", "loguru", "__future__", "annotated_types")
_PLAIN_BASES = (object, ABC, Generic, BaseModel, BaseSettings)
_CLASS_RECORDS = ("model_config", "_abc_impl", "_field_defaults")
_DYNAMIC = frozenset({"globals", "setattr"})
_INSTALLED = re.compile(r"/(site-packages|lib/python3[^/]*|roundel|roundel_\w+)/")
_MAX_MEMBERS = 1000
"""The most members of one collection that are searched for functions and objects."""

Owner = Callable[[str | None], bool]


def state_groups(tools: Mapping[str, Tool[..., Any]], project: Path, *, packages_too: bool = False) -> dict[str, str]:
    """Map each tool that uses state to the name of its group. All the state of one file is in one group.

    With `packages_too`, installed packages and loggers are state, since any of them may need a thread or a connection.
    """
    marking = {code_of(tool).co_filename for tool in tools.values() if not tool.spec.compensates}
    marking = {file for file in marking if "/roundel/" not in file}  # Such as a remote agent's.

    @cache
    def is_own(file: str | None) -> bool:
        inside = (file or "").removeprefix(str(project))
        return file in marking or (inside != file and bool(inside) and not _INSTALLED.search(inside))

    modules = [it for it in list(sys.modules.values()) if isinstance(it, ModuleType) and is_own(_file_of(it))]
    rebound = {name for file in {_file_of(each) for each in modules} for name in _rebound_in(Path(str(file)))}
    holders: dict[int, set[object]] = {}
    for module in modules:
        for value in list(vars(module).values()):
            holders.setdefault(id(value), set()).add(id(vars(module)))
    groups: list[tuple[set[object], list[str]]] = []
    for name, tool in tools.items():
        if not tool.spec.compensates and (state := _StateSearch(is_own, rebound, holders, packages_too).state_of(tool)):
            joined = [group for group in groups if group[0] & state]
            groups = [group for group in groups if not group[0] & state]
            names = [name, compensation_of(name), *(each for group in joined for each in group[1])]
            groups.append((state.union(*(group[0] for group in joined)), names))
    return {name: min(names) for _, names in groups for name in names}


class _StateSearch:
    """The state that one tool can reach: its objects, and the files that hold them, by id."""

    def __init__(self, is_own: Owner, rebound: set[str], holders: Mapping[int, set[object]], packages: bool) -> None:
        self._is_own, self._rebound, self._holders, self._packages_too = is_own, rebound, holders, packages
        self._state: set[object] = set()
        self._seen: dict[int, object] = {}
        self._next: deque[tuple[object, object]] = deque()

    def state_of(self, tool: Tool[..., Any]) -> set[object]:
        self._next.append((tool, None))
        while self._next:
            value, home = self._next.popleft()
            if id(value) not in self._seen:
                self._seen[id(value)] = value
                home = min(self._holders.get(id(value), ()), default=home)  # type: ignore[type-var]
                try:
                    is_state = self._inspect(value, home) or (self._packages_too and _is_of_a_package(value))
                except Exception:  # From a proxy of the user's.
                    is_state = True
                if is_state:
                    self._state |= {id(value), home or id(value), *self._holders.get(id(value), ())}
        return self._state

    def _inspect(self, value: Any, home: object) -> bool:
        """Return whether a value is itself state, and queue the values that it leads to."""
        kind = type(value)
        if issubclass(kind, _CONSTANT) or kind.__module__.startswith(_CONSTANT_FROM) or value is random._inst:
            return False
        if (parts := _parts_of(value)) is not None:
            self._follow(parts, home)
            return False
        if kind is FunctionType:
            return self._function(value, home)
        if issubclass(kind, ModuleType):
            return self._is_own(_file_of(value)) and self._attributes(_without_dunders(vars(value)), id(vars(value)))
        if issubclass(kind, type):
            own = [] if issubclass(value, Enum) else [base for base in value.__mro__ if self._is_own_class(base)]
            self._follow(_annotations_of(value) if own else (), home)
            return any([self._attributes(_members_of(base), home) for base in own])  # noqa: C419 - each is followed
        if issubclass(kind, dict | list | set | deque):
            self._follow(islice(value.values() if isinstance(value, dict) else value, _MAX_MEMBERS), home)
        self._follow([kind], home)
        attributes = getattr(value, "__dict__", None)
        if not self._is_own_class(kind):
            self._follow([each for each in (attributes or {}).values() if callable(each)], home)
            return True
        if attributes is None and is_dataclass(kind):
            attributes = {name: getattr(value, name) for name in kind.__dataclass_fields__}
        is_plain = all(base in _PLAIN_BASES or self._is_own_class(base) for base in kind.__mro__)
        has_hidden_parts = attributes is None or bool(getattr(value, "__pydantic_private__", None))
        methods = [it for base in kind.__mro__ if self._is_own_class(base) for it in vars(base).values()]
        assigns = any(self._assigns(each) for each in methods if type(each) is FunctionType)
        return self._attributes(attributes or {}, home) or not is_plain or has_hidden_parts or assigns

    def _assigns(self, function: FunctionType) -> bool:
        """Whether a function may assign to an attribute of an existing object."""
        return self._is_own_code(function) and not self._rebound.isdisjoint(_operands(function.__code__, "STORE_ATTR"))

    def _function(self, function: FunctionType, home: object) -> bool:
        cells = {}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):
                cells[name] = cell.cell_contents
                self._state |= {id(cell)} if name in self._rebound and self._is_own_code(function) else set()
        if not self._is_own_code(function):  # A decorator's wrapper. Roundel's own keep nothing.
            is_ours = function.__globals__.get("__name__", "").startswith("roundel.")
            self._follow(filter(callable, cells.values()) if is_ours else cells.values(), home)
            return False
        code, scope = function.__code__, function.__globals__
        names = set(_operands(code, "LOAD_GLOBAL", "STORE_GLOBAL", "LOAD_NAME"))
        self._follow([*cells.values(), *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()], home)
        self._follow([scope[name] for name in names & scope.keys()], id(scope))
        if names & (self._rebound | _DYNAMIC) or any(_assigned_to(code)):
            self._state.add(id(scope))
        for name in _operands(code, "IMPORT_NAME"):  # A module of the project's may be imported only in a call.
            places = (Path(it, name.partition(".")[0]) for it in sys.path if self._is_own(f"{it}/"))
            if not name or any(place.exists() or Path(f"{place}.py").exists() for place in places):
                self._state.add("imported late")
                self._follow([sys.modules.get(name)], home)
            elif self._packages_too:
                self._follow([sys.modules.get(name.partition(".")[0])], home)
        return self._attributes(_without_dunders(vars(function)), home)

    def _attributes(self, attributes: Mapping[str, object], home: object) -> bool:
        self._follow(attributes.values(), home)
        return not self._rebound.isdisjoint(attributes)

    def _follow(self, values: Iterable[object], home: object) -> None:
        self._next.extend((value, home) for value in list(values))

    def _is_own_code(self, function: FunctionType) -> bool:
        return self._is_own(function.__code__.co_filename)

    def _is_own_class(self, kind: type) -> bool:
        return self._is_own(_file_of(sys.modules.get(kind.__module__)))


def _is_of_a_package(value: object) -> bool:
    """Whether a value comes from an installed package, other than Roundel and those that describe arguments."""
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None) or ""
    is_installed = "-packages/" in (_file_of(sys.modules.get(name)) or "")
    return name == "logging" or (is_installed and not name.startswith(("roundel", "pydantic", "typing", "annotated")))


def _parts_of(value: Any) -> Iterable[object] | None:
    """Return the parts of a value that holds nothing else, such as a tuple or a bound method. Otherwise None."""
    kind = type(value)
    if issubclass(kind, Tool):
        hooks = value.reconciler, value.compensator, value.previewer, value.resource
        return [value.function, *hooks, *_annotations_of(value.arguments)]
    if issubclass(kind, tuple | frozenset):
        return islice(value, _MAX_MEMBERS)
    if kind is MethodType:
        return value.__func__, value.__self__
    if kind in (BuiltinMethodType, MethodWrapperType):
        return [value.__self__]
    if kind is partial:
        return [value.func, *value.args, *value.keywords.values()]
    if kind in (staticmethod, classmethod):
        return [value.__func__]
    if kind is property:
        return value.fget, value.fset
    if kind.__module__ in ("typing", "typing_extensions") or kind.__name__ in ("GenericAlias", "UnionType"):
        return get_args(value)
    if kind.__module__.startswith("pydantic") and not issubclass(kind, type):  # What describes a field.
        return [getattr(value, name, None) for name in ("func", "default_factory")]
    return () if kind.__name__.endswith(("_descriptor", "_tuplegetter")) else None


def _annotations_of(model: type) -> list[object]:
    """The types of a model's fields, with their validators and factories."""
    fields = model.model_fields.values() if issubclass(model, BaseModel) else ()
    return [part for field in fields for part in (field.annotation, field.default_factory, *field.metadata)]


def _members_of(kind: type) -> dict[str, object]:
    members = {name: it for name, it in vars(kind).items() if name not in _CLASS_RECORDS}
    methods = {name: it for name, it in members.items() if type(it) is FunctionType and name != "__repr__"}
    return _without_dunders(members) | methods


def _without_dunders(attributes: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in list(attributes.items()) if not name.startswith("__")}


def _file_of(module: object) -> str | None:
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return file if isinstance(file, str) else None


def _operands(code: CodeType, *operations: str) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname in operations)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _operands(inner, *operations)


def _assigned_to(code: CodeType) -> Iterator[str]:
    """Each global `name` in a `name.attribute = …`."""
    for first, second in pairwise(dis.get_instructions(code)):
        if (first.opname, second.opname) == ("LOAD_GLOBAL", "STORE_ATTR"):
            yield first.argval


def _rebound_in(file: Path) -> Iterator[str]:
    """The variables and attributes that a file's functions assign to, other than an object's own as it is made."""
    with suppress(OSError, UnreadableSource, SyntaxError, ValueError, RecursionError):
        for function in ast.walk(ast.parse(read_text(file))):
            if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
                makes = function.name in ("__init__", "__post_init__")
                for node in ast.walk(function):
                    if isinstance(node, ast.Global | ast.Nonlocal):
                        yield from node.names
                    elif isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
                        yield from () if makes and ast.unparse(node.value) == "self" else (node.attr,)
