"""Reads a bundle's files, and finds all that is wrong with them. None of its code runs."""

import ast
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pydantic import ValidationError

from roundel_contracts.base import NAME_PATTERN, Json, StrictContract
from roundel_contracts.definitions import Agent, Team, starts_itself
from roundel_contracts.manifests import BundleManifest, Function, Manifest
from roundel_contracts.plugins import Bundle, Origin
from roundel_contracts.problems import Flaw
from roundel_core import validation
from roundel_core.error_messages import explain, unknown
from roundel_core.expressions.schemas import flaws_in
from roundel_core.members import walk_members
from roundel_formats import archives
from roundel_formats.archives import BadArchive, Files
from roundel_project.definitions import FOLDERS, ProjectDefinitions, read_definitions
from roundel_project.findings import FileFinding
from roundel_project.text import NotText, decode
from roundel_values.json_values import BadValue, parse

A = TypeVar("A", bound=StrictContract)

PLUGIN_FILE, BUNDLE_FILE = "plugin.json", "bundle.json"

_MAX_MANIFEST_BYTES = 4 * 1024 * 1024
_MAX_ENTRYPOINT_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Package:
    bundle: Bundle
    files: Files = field(default_factory=dict)
    documents: tuple[dict[str, Json], ...] = ()


def package_of_folder(folder: Path, origin: Origin = "project") -> Package:
    try:
        return package_of(archives.files_of_folder(folder), folder.name, origin)
    except BadArchive as error:
        return Package(Bundle(id=folder.name, kind="plugin", origin=origin, errors=(Flaw.at((), str(error)),)))


def package_of_archive(content: bytes) -> Package:
    try:
        return package_of(archives.files_of_archive(content))
    except BadArchive as error:
        return Package(Bundle(id="", kind="plugin", errors=(Flaw.at((), str(error)),)))


def package_of(files: Files, called: str = "", origin: Origin = "imported") -> Package:
    """Read and validate a bundle's files. `called` is its id if the manifest's cannot be read."""
    files = {name.lower() if name.lower() in (PLUGIN_FILE, BUNDLE_FILE) else name: it for name, it in files.items()}
    is_plugin = PLUGIN_FILE in files or BUNDLE_FILE not in files
    flaws: list[Flaw] = []
    given, found = _json(files, PLUGIN_FILE if is_plugin else BUNDLE_FILE, flaws), _definitions(files)
    about = None if given is None else _model(Manifest if is_plugin else BundleManifest, given, flaws)
    documents = (*found.documents, *(about.definitions if isinstance(about, BundleManifest) else ()))
    parsed = [validation.parse(document) for document in documents]
    if given is not None:
        flaws += _version_flaws(given.get("roundel_version"))
        flaws += _plugin_flaws(given, files, found) if is_plugin else ()
    flaws += map(_as_flaw, found.errors)
    for nth, (_, wrong) in enumerate(parsed):
        if (inline := nth - len(found.sources)) < 0:
            flaws += map(_as_flaw, found.sources[nth].locate(wrong))
        else:
            flaws += (flaw.under("definitions", inline) for flaw in wrong)
    definitions = {each.name: each for each, _ in parsed if each}
    id, kind = about.id if isinstance(about, Manifest | BundleManifest) else called, "plugin" if is_plugin else "team"
    flaws += _stray_actions(about, definitions) if isinstance(about, Manifest) else ()
    if isinstance(about, BundleManifest):
        roots = {name: each.kind for name, each in definitions.items() if each.kind in ("team", "workflow")}
        flaws += [] if id in roots else [Flaw.at(("id",), unknown("team or workflow in it called", id, roots))]
        kind = roots.get(id, kind)
    bundle = Bundle(
        id=id,
        kind=kind,
        origin=origin,
        digest=archives.digest_of(files),
        manifest=about if isinstance(about, Manifest) and not flaws else None,
        definitions=tuple(definitions),
        triggers=tuple(name for name, it in definitions.items() if starts_itself(it)),
        errors=tuple(flaws),
        **(about.model_dump(include={"version", "name", "description", "author"}) if about else {}),
    )
    return Package(bundle, files, documents)


def _json(files: Files, name: str, flaws: list[Flaw]) -> dict[str, Json] | None:
    try:
        if name not in files:
            raise BadValue(f"it is missing. Put it, or a {BUNDLE_FILE}, at the top of the folder")
        if len(files[name]) > _MAX_MANIFEST_BYTES:
            raise BadValue(f"it is over {_MAX_MANIFEST_BYTES >> 20} MiB")
        if isinstance(value := parse(decode(files[name])[0]), dict):
            return {key: each for key, each in value.items() if key != "$schema"}
        raise BadValue("it must be a JSON object")
    except (BadValue, NotText) as error:
        flaws.append(Flaw.at((), f"{name} cannot be read: {str(error).rstrip('.')}."))
        return None


def _model(model: type[A], given: dict[str, Json], flaws: list[Flaw]) -> A | None:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        flaws += explain(error.errors(), model)
        return None


def _definitions(files: Files) -> ProjectDefinitions:
    folders = tuple(f"{folder}/" for folder, _, _ in FOLDERS)
    with TemporaryDirectory(prefix="roundel-bundle-") as folder:
        archives.write({name: it for name, it in files.items() if name.lower().startswith(folders)}, Path(folder))
        return read_definitions(Path(folder))


def _as_flaw(finding: FileFinding) -> Flaw:
    return Flaw(field=f"{finding.file}:{finding.line}", message=str(finding).partition(": ")[2])


def _version_flaws(wanted: Json) -> Iterator[Flaw]:
    if isinstance(wanted, str) and wanted.strip() not in ("", "*"):
        try:
            if not SpecifierSet(f">={wanted}" if wanted[0].isdigit() else wanted).contains(version("roundel"), True):
                yield Flaw.at(("roundel_version",), f"This Roundel is {version('roundel')}. Use one that is {wanted}.")
        except InvalidSpecifier:
            yield Flaw.at(("roundel_version",), "Give the least version, or a range such as '>=0.1,<1'.")


def _plugin_flaws(given: dict[str, Json], files: Files, found: ProjectDefinitions) -> Iterator[Flaw]:
    """The flaws in a plugin's raw manifest. It is not parsed first, so one mistake cannot hide another."""
    provides = given["provides"] if isinstance(given.get("provides"), dict) else {}
    lists = {key: each for key, each in provides.items() if isinstance(each, list)}
    entrypoint, defined = given.get("entrypoint", "main.py"), None
    if isinstance(entrypoint, str) and (lists.get("tools") or lists.get("actions") or "entrypoint" in given):
        try:
            defined = _names_in(files, entrypoint.removeprefix("./"))
        except ValueError as error:
            yield Flaw.at(("entrypoint",), str(error))
    for key in ("tools", "actions"):
        seen: set[str] = set()
        for nth, each in enumerate(lists.get(key, ())):
            if function := _model(Function, each, []):
                flaws = _function_flaws(function, f"{given.get('id')}__" if key == "tools" else "", defined, seen)
                yield from (flaw.under("provides", key, nth) for flaw in flaws)
    for kind in ("skill", "agent", "team", "workflow"):
        there = {it.file: str(it.document.value["name"]) for it in found.sources if it.document.value["kind"] == kind}
        listed = lists.get(f"{kind}s", [])
        for nth, name in enumerate(listed):
            if isinstance(name, str) and name not in (*there, *there.values()):
                yield Flaw.at(("provides", f"{kind}s", nth), unknown(f"{kind} in its folder", name, there.values()))
        for file, name in there.items():
            if file not in listed and name not in listed:
                yield Flaw.at(("provides", f"{kind}s"), f"{file} is not listed. Add {name!r}, or remove the file.")


def _stray_actions(manifest: Manifest, definitions: dict[str, Agent | Team]) -> Iterator[Flaw]:
    """The plugin's own actions that its definitions name and it lacks. Other names are checked on enabling."""
    actions = [each.name for each in manifest.provides.actions]
    for name, definition in definitions.items():
        for path, member in walk_members(definition):
            if member.plugin == manifest.id and member.action and member.action not in actions:
                yield Flaw.at((name, *path, "action"), unknown("action", member.action, actions))


def _function_flaws(function: Function, prefix: str, defined: set[str] | None, seen: set[str]) -> Iterator[Flaw]:
    if function.name in seen:
        yield Flaw.at(("name",), f"{function.name!r} is listed twice. Remove one.")
    seen.add(function.name)
    if prefix and (len(prefix + function.name) > 64 or prefix[0] in "-_"):
        rule = f"A tool's name, {prefix}{function.name}, must match {NAME_PATTERN}"
        yield Flaw.at(("name",), f"{rule}. Change it, or the id.")
    if defined is not None and (name := function.name.replace("-", "_")) not in defined:
        yield Flaw.at(("name",), unknown("function in the entrypoint called", name, defined))
    if function.parameters is not None:
        yield from flaws_in(function.parameters, ("parameters",))
        # References could make checking the arguments, which a shared worker does, take time without bound.
        own = {key: each for key, each in function.parameters.items() if key != "$schema"}
        if found := re.search(r'"(\$(?:ref|schema))": "', json.dumps(own)):
            yield Flaw.at(("parameters",), f"{found[1]} is not supported here. Write the schema out in place.")
        if function.parameters.get("type", "object") != "object":
            yield Flaw.at(("parameters", "type"), 'Arguments go by name. Write "object".')


def _names_in(files: Files, entrypoint: str) -> set[str] | None:
    """The names that a module defines or imports, or None if it has a star import. Raises `ValueError`."""
    if entrypoint not in files or not entrypoint.endswith(".py"):
        raise ValueError(unknown("Python file", entrypoint, [name for name in files if name.endswith(".py")]))
    if len(files[entrypoint]) > _MAX_ENTRYPOINT_BYTES:
        raise ValueError(f"{entrypoint} is over 1 MiB. Split it.")
    try:
        source = decode(files[entrypoint])[0]
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ValueError(f"{entrypoint} is not Python: {str(error).replace('<unknown>, ', '')}.") from None
    if re.search(r"import\s+\*", source):
        return None
    names = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    names |= {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    return names | {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
