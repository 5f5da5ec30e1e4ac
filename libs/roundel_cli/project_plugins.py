"""Installs the plugins that a project's definitions use, which must be enabled before those can be stored."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from roundel import ApiError, Client
from roundel_cli.commands.plugins import confirm_grants, describe_bundle
from roundel_cli.errors import CommandError
from roundel_cli.terminal.output import print_status, print_warning
from roundel_contracts.base import Json
from roundel_contracts.plugins import Plugin
from roundel_core import validation
from roundel_formats.archives import packed
from roundel_project.definitions import ProjectDefinitions
from roundel_project.findings import FileFinding
from roundel_project.packages import Package
from roundel_project.plugins import built_in_bundles, project_plugins


def advice(
    folder: Path, found: ProjectDefinitions, errors: Sequence[FileFinding], plugins: Sequence[Plugin]
) -> Iterator[str]:
    """A hint for each plugin that a refused definition uses, and that is not enabled in the folder's version."""
    refused = [each.document.value for each in found.sources if any(error.file == each.file for error in errors)]
    known = {each.id: each for each in plugins}
    for source, package in _available_plugins(folder).items():
        id, now = package.bundle.id, known.get(package.bundle.id)
        if package.bundle.errors or not _is_used(package, refused):
            continue
        install = f"roundel plugins install {shlex.quote(source)} --enable"
        if now and now.status in ("enabled", "disabled") and now.digest != package.bundle.digest:
            yield f"The plugin {id} differs from the one that is installed. An admin can upgrade it: {install}"
        elif now is None or now.status != "enabled":
            command = f"roundel plugins enable {id}" if now and now.status == "disabled" else install
            yield f"The plugin {id} is not enabled in this workspace. An admin can do that first: {command}"


def install_and_enable(client: Client, folder: Path, documents: Sequence[Json], yes: bool) -> None:
    """Installs and enables the project's plugins, and those of Roundel's that it uses.

    What an admin has revoked or disabled stays so.
    """
    offered = _available_plugins(folder)
    if flaws := [f"{source}: {flaw}" for source, each in offered.items() for flaw in each.bundle.errors]:
        raise CommandError("\n".join([*flaws, "Nothing was installed or stored."]))
    wanted = [each for each in offered.values() if each.bundle.origin != "built_in" or _is_used(each, documents)]
    installed = {each.id: each for each in client.plugins.list() if each.status not in ("available", "invalid")}
    grants = [_choose_grants(package, installed.get(package.bundle.id), yes) for package in wanted]
    for package, granted in zip(wanted, grants, strict=True):
        old = installed.get(package.bundle.id)
        if old and old.status == "disabled":
            print_warning(f"The plugin {old.id} stays disabled. To change that: roundel plugins enable {old.id}")
        elif not old or (old.status, old.digest) != ("enabled", package.bundle.digest):
            plugin = _install_and_enable(client, package, granted, _needed_by(package, documents))
            print_status(f"The plugin {plugin.id} is enabled, and is granted {', '.join(plugin.grants) or 'nothing'}.")


def _install_and_enable(client: Client, package: Package, grants: Sequence[str], needed: Sequence[Json]) -> Plugin:
    try:
        if needed:
            client.definitions.apply(needed)
        return client.plugins.enable(client.plugins.install(packed(package.files), grants).id)
    except ApiError as error:
        raise CommandError(f"The plugin {package.bundle.id} cannot be enabled. {error}") from None


def _available_plugins(folder: Path) -> dict[str, Package]:
    """The project's plugins and the built-in ones, by the source that `roundel plugins install` takes."""
    own = {str(folder / path): package for path, package in project_plugins(folder).items()}
    taken = {package.bundle.id for package in own.values()}
    return own | {it.bundle.id: it for it in built_in_bundles() if it.bundle.manifest and it.bundle.id not in taken}


def _choose_grants(package: Package, old: Plugin | None, yes: bool) -> Sequence[str]:
    """The grants for a plugin: those it has and still asks for, and new ones if a person agrees."""
    manifest = package.bundle.manifest
    assert manifest
    before = old.manifest.permissions if old and old.manifest else ()
    new = [each for each in manifest.permissions if each not in before]
    if new or not old:
        print_status(describe_bundle(package.bundle))
    if new and not yes:
        confirm_grants("Add --yes to grant these.")
    return [*new, *(each for each in (old.grants if old else ()) if each in manifest.permissions)]


def _is_used(package: Package, documents: Sequence[Json]) -> bool:
    id = package.bundle.id
    calls_it = re.search(rf'"plugin": "{id}"|(?<![\w-]){id}__', json.dumps(documents, default=str))
    return bool(calls_it) or any(_names_in(each) & set(package.bundle.definitions) for each in documents)


def _needed_by(package: Package, documents: Sequence[Json]) -> list[Json]:
    """The project's definitions that the plugin's own definitions use, directly or not."""
    others, users = {each.get("name"): each for each in documents}, list(package.documents)
    for user in users:
        users += [others.pop(name) for name in sorted(_names_in(user)) if name in others]
    return users[len(package.documents) :]


def _names_in(document: Json) -> set[str]:
    definition, _ = validation.parse(document)
    return validation.names_used(definition) if definition else set()
