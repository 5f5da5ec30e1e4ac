"""`roundel marketplace`."""

from pathlib import Path
from typing import Annotated, cast

from typer import Argument, Option

from roundel_cli.client import connect
from roundel_cli.commands.plugin_source import read_valid_package
from roundel_cli.commands.plugins import Enable, Grant, Yes, choose_grants, print_plugin
from roundel_cli.errors import CommandError
from roundel_cli.options import AsJson, group
from roundel_cli.terminal.output import out, print_applied, print_json, print_status, print_table, safe
from roundel_contracts.plugins import BundleKind, Installed
from roundel_formats.archives import packed
from roundel_values.json_values import shorten

app = group()


@app.command("list")
def list_bundles(as_json: AsJson = False) -> None:
    """List the bundles."""
    bundles = list(connect().marketplace.list())
    rows = ((b.id, b.kind, b.version, b.origin, "invalid" if b.errors else shorten(b.description, 70)) for b in bundles)
    print_json(bundles) if as_json else print_table(("ID", "KIND", "VERSION", "FROM", "DESCRIPTION"), rows, "")


@app.command("export")
def export_bundle(
    id: str,
    file: Annotated[Path | None, Argument(help="By default, ID.tar.gz.")] = None,
    kind: Annotated[str | None, Option(help="plugin, workflow or team, if the id names several.")] = None,
    as_json: AsJson = False,
) -> None:
    """Pack an installed plugin, a stored team or workflow, or a bundle."""
    archive, file = connect().marketplace.export(id, cast(BundleKind | None, kind)), file or Path(f"{id}.tar.gz")
    try:
        with file.open("xb") as stream:
            stream.write(archive)
    except OSError as error:
        raise CommandError(f"Cannot write {file}: {error.strerror}. Name another file.") from None
    print_json({"id": id, "file": file}) if as_json else out.print(safe(str(file)))


@app.command("import")
def import_bundle(source: Annotated[Path, Argument(exists=True)], as_json: AsJson = False) -> None:
    """Add an archive or a folder to the workspace's marketplace."""
    bundle = connect().marketplace.import_(packed(read_valid_package(source).files))
    print_json(bundle) if as_json else out.print(f"Imported. Next: roundel marketplace install {bundle.id}")


@app.command("install")
def install_bundle(
    id: str,
    grant: Grant = None,
    yes: Yes = False,
    enable: Enable = False,
    replace: Annotated[bool, Option("--replace", help="Store over definitions that differ.")] = False,
    as_json: AsJson = False,
) -> None:
    """Install a bundle."""
    client = connect()
    bundle = client.marketplace.get(id)
    grants = choose_grants(client, bundle, grant, yes) if bundle.kind == "plugin" else None
    installed = client.marketplace.install(id, grants, replace=replace, digest=bundle.digest)
    if enable and installed.plugin:
        installed = installed.model_copy(update={"plugin": client.plugins.enable(id)})
    _print_installed(installed, as_json)


@app.command("clone")
def clone_bundle(id: str, new_id: str, as_json: AsJson = False) -> None:
    """Store a team or a workflow under another name, or offer a plugin under another id."""
    _print_installed(connect().marketplace.clone(id, new_id), as_json)


@app.command("delete")
def delete_bundle(id: str, as_json: AsJson = False) -> None:
    """Take an imported bundle out of the marketplace."""
    connect().marketplace.delete(id)
    print_json({"id": id, "deleted": True}) if as_json else out.print(f"{id} is deleted.")


def _print_installed(installed: Installed, as_json: bool) -> None:
    if as_json:
        print_json(installed)
    elif installed.plugin:
        print_plugin(installed.plugin, as_json)
    else:
        print_applied(installed.definitions, f"Next: roundel plugins install {installed.bundle.id}")
        if installed.definitions and installed.bundle.triggers:
            print_status(f"These start by themselves, in your name: {', '.join(installed.bundle.triggers)}")
