"""The commands on bundles."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

from roundel_cli.commands import plugins
from roundel_cli.commands.connecting import connect
from roundel_cli.failing import Stop
from roundel_cli.terminal.output import out, print_json, print_table, safe, say
from roundel_contracts.plugins import BundleKind, Installed
from roundel_values.json_values import shorten


def list_all(as_json: bool) -> None:
    bundles = list(connect().marketplace.list())
    rows = ((b.id, b.kind, b.version, b.origin, "invalid" if b.errors else shorten(b.description, 70)) for b in bundles)
    print_json(bundles) if as_json else print_table(("ID", "KIND", "VERSION", "FROM", "DESCRIPTION"), rows, "")


def export(id: str, file: Path | None, kind: str | None, as_json: bool) -> None:
    archive, file = connect().marketplace.export(id, cast(BundleKind | None, kind)), file or Path(f"{id}.tar.gz")
    try:
        with file.open("xb") as stream:
            stream.write(archive)
    except OSError as error:
        raise Stop(f"Cannot write {file}: {error.strerror}. Name another file.") from None
    print_json({"id": id, "file": file}) if as_json else out.print(safe(str(file)))


def take_in(source: Path, as_json: bool) -> None:
    from roundel_cli.commands.plugin_writing import sound
    from roundel_formats.archives import packed

    bundle = connect().marketplace.import_(packed(sound(source).files))
    print_json(bundle) if as_json else out.print(f"Imported. Next: roundel marketplace install {bundle.id}")


def install(id: str, grant: Sequence[str] | None, yes: bool, enable: bool, replace: bool, as_json: bool) -> None:
    client = connect()
    bundle = client.marketplace.get(id)
    grants = plugins.agreed(client, bundle, grant, yes) if bundle.kind == "plugin" else None
    installed = client.marketplace.install(id, grants, replace=replace, digest=bundle.digest)
    if enable and installed.plugin:
        installed = installed.model_copy(update={"plugin": client.plugins.enable(id)})
    _report(installed, as_json)


def clone(id: str, to: str, as_json: bool) -> None:
    _report(connect().marketplace.clone(id, to), as_json)


def delete(id: str, as_json: bool) -> None:
    connect().marketplace.delete(id)
    print_json({"id": id, "deleted": True}) if as_json else out.print(f"{id} is deleted.")


def _report(installed: Installed, as_json: bool) -> None:
    if as_json:
        print_json(installed)
    elif installed.plugin:
        plugins.report(installed.plugin, as_json)
    else:
        rows = ((each.name, each.version, "stored" if each.changed else "unchanged") for each in installed.definitions)
        print_table(("NAME", "VERSION", ""), rows, f"Next: roundel plugins install {installed.bundle.id}")
        if installed.definitions and installed.bundle.triggers:
            say(f"These start by themselves, in your name: {', '.join(installed.bundle.triggers)}")
