"""The commands on stored definitions."""

import sys
from pathlib import Path

import yaml

from roundel_cli.commands.connecting import connect
from roundel_cli.failing import Stop
from roundel_cli.terminal.mermaid import mermaid
from roundel_cli.terminal.output import out, print_json, print_table, safe
from roundel_contracts.base import Json
from roundel_contracts.definitions import document_of
from roundel_contracts.views import StoredDefinition
from roundel_core.validation import names_used
from roundel_project.findings import UnreadableFile
from roundel_project.sources import read_text
from roundel_project.yaml_parser import read_yaml
from roundel_values.json_values import shorten


def list_all(as_json: bool) -> None:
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


def list_built_in(as_json: bool) -> None:
    found = list(connect().definitions.built_in())
    rows = ((each.name, each.kind, shorten(each.description, 70)) for each in found)
    print_json(found) if as_json else print_table(("NAME", "KIND", "DESCRIPTION"), rows, "")


def show(name: str, as_json: bool) -> None:
    stored = connect().definitions.get(name)
    print_json(stored) if as_json else print(safe(_yaml(document_of(stored.definition))), end="")


def graph(name: str, as_json: bool) -> None:
    chart = mermaid(connect().definitions.get(name).definition)
    print_json({"mermaid": chart}) if as_json else print(chart)


def export(name: str, as_json: bool) -> None:
    """With all that it names, in the form that `import` and `PUT /v1/definitions` take."""
    client, names, documents = connect(), [name], []
    for each in names:
        definition = client.definitions.get(each).definition
        names += sorted(names_used(definition).difference(names))
        documents.append(document_of(definition))
    print_json({"definitions": documents}) if as_json else print(
        _yaml({"definitions": documents}, sys.stdout.isatty()), end=""
    )


def take_in(file: Path, as_json: bool) -> None:
    try:
        value = read_yaml(read_text(file)).value
    except UnreadableFile as error:
        raise Stop(f"{file}:{error.line}: {error}") from None
    documents = value.get("definitions", [value]) if isinstance(value, dict) else None
    if not isinstance(documents, list) or not all(isinstance(each, dict) for each in documents):
        raise Stop(f"{file} holds neither a definition nor a list of `definitions`.")
    applied = connect().definitions.apply(documents)
    rows = ((each.name, each.version, "stored" if each.changed else "unchanged") for each in applied)
    print_json(applied) if as_json else print_table(("NAME", "VERSION", ""), rows, "")


def delete(name: str, as_json: bool) -> None:
    connect().definitions.delete(name)
    print_json({"name": name, "deleted": True}) if as_json else out.print(f"{name} is deleted.")


def list_strategies(as_json: bool) -> None:
    found = list(connect().strategies())
    rows = ((each.name, each.description) for each in found)
    print_json(found) if as_json else print_table(("STRATEGY", "DOES"), rows, "")


def _source(stored: StoredDefinition) -> str:
    if stored.plugin:
        return f"plugin {stored.plugin}"
    if stored.edited_from:
        return f"{stored.edited_from.file}, edited by {stored.stored_by}"
    return stored.origin.file if stored.origin else stored.stored_by


def _yaml(value: Json, escaped: bool = False) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=not escaped)
