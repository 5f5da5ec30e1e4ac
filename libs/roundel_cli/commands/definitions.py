"""`roundel definitions` and `roundel graph`."""

import sys
from pathlib import Path
from typing import Annotated

import yaml
from typer import Argument, Option

from roundel_cli.client import connect
from roundel_cli.errors import CommandError
from roundel_cli.options import AsJson, group
from roundel_cli.terminal.mermaid import mermaid
from roundel_cli.terminal.output import out, print_applied, print_json, print_table, safe
from roundel_contracts.base import Json
from roundel_contracts.definitions import document_of
from roundel_contracts.views import StoredDefinition
from roundel_core.validation import names_used
from roundel_project.findings import UnreadableSource
from roundel_project.sources import read_text
from roundel_project.yaml_parser import read_yaml
from roundel_values.json_values import shorten

app = group()


@app.command("list")
def list_definitions(
    built_in: Annotated[bool, Option("--built-in", help="List those that come with Roundel instead.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the stored definitions, and where each comes from."""
    if built_in:
        found = list(connect().definitions.built_in())
        built_ins = ((each.name, each.kind, shorten(each.description, 70)) for each in found)
        print_json(found) if as_json else print_table(("NAME", "KIND", "DESCRIPTION"), built_ins, "")
        return
    stored = list(connect().definitions.list())
    if as_json:
        print_json(stored)
        return
    rows = (
        (
            it.name,
            it.kind,
            it.version,
            _source(it),
            "(trigger retired) " * it.retired + shorten(it.definition.description, 70),
        )
        for it in stored
    )
    heads = ("NAME", "KIND", "VERSION", "FROM", "DESCRIPTION")
    print_table(heads, rows, "No definitions. Store some with `roundel apply`.")


@app.command("show")
def show_definition(name: str, as_json: AsJson = False) -> None:
    """Show a definition's latest version."""
    stored = connect().definitions.get(name)
    print_json(stored) if as_json else print(safe(_yaml(document_of(stored.definition))), end="")


@app.command("export")
def export_definition(name: str, as_json: AsJson = False) -> None:
    """Print a definition and all that it names, as one file."""
    client, names, documents = connect(), [name], []
    for each in names:
        definition = client.definitions.get(each).definition
        names += sorted(names_used(definition).difference(names))
        documents.append(document_of(definition))
    print_json({"definitions": documents}) if as_json else print(
        _yaml({"definitions": documents}, sys.stdout.isatty()), end=""
    )


@app.command("import")
def import_definitions(file: Annotated[Path, Argument(exists=True, dir_okay=False)], as_json: AsJson = False) -> None:
    """Store what `export` printed: all or none."""
    try:
        value = read_yaml(read_text(file)).value
    except UnreadableSource as error:
        raise CommandError(f"{file}:{error.line}: {error}") from None
    documents = value.get("definitions", [value]) if isinstance(value, dict) else None
    if not isinstance(documents, list) or not all(isinstance(each, dict) for each in documents):
        raise CommandError(f"{file} holds neither a definition nor a list of `definitions`.")
    applied = connect().definitions.apply(documents)
    print_json(applied) if as_json else print_applied(applied)


@app.command("delete")
def delete_definition(name: str, as_json: AsJson = False) -> None:
    """Delete a definition that no other uses. Its runs go on, and its trigger ends."""
    connect().definitions.delete(name)
    print_json({"name": name, "deleted": True}) if as_json else out.print(f"{name} is deleted.")


def graph(name: str, as_json: AsJson = False) -> None:
    chart = mermaid(connect().definitions.get(name).definition)
    print_json({"mermaid": chart}) if as_json else print(chart)


def _source(stored: StoredDefinition) -> str:
    if stored.plugin:
        return f"plugin {stored.plugin}"
    if stored.edited_from:
        return f"{stored.edited_from.file}, edited by {stored.stored_by}"
    return stored.origin.file if stored.origin else stored.stored_by


def _yaml(value: Json, escaped: bool = False) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=not escaped)
