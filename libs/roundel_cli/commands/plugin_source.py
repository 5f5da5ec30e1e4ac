"""`roundel plugins new` and `validate`, which work on a plugin's files and need no server."""

import json
import re
import shlex
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from roundel_cli.errors import CommandError
from roundel_cli.options import AsJson
from roundel_cli.terminal.output import out, print_error, print_json, safe
from roundel_formats import archives
from roundel_project.packages import PLUGIN_FILE, Package, package_of_archive, package_of_folder

_CODE = '''from roundel.plugin import Host, Skip


def count_words(text: str) -> int:
    """A tool. Agents know it as {id}__count_words."""
    return len(text.split())


def greet(name: str, host: Host) -> str:
    """An action. `host` is the only way out of the sandbox, and checks the permissions in plugin.json."""
    if host.get(name):
        raise Skip(f"{{name}} was greeted before.")
    host.put(name, True)
    return f"Hello, {{name}}."
'''


def new_plugin(
    id: str, folder: Annotated[Path | None, Argument(help="By default, plugins/ID.")] = None, as_json: AsJson = False
) -> None:
    """Write a plugin that works, to begin from."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{1,50}", id):
        raise CommandError("Give an id of 2 to 51 of a-z, 0-9, '-' and '_', beginning with a letter or a digit.")
    folder = folder or Path("plugins", id)
    manifest = {
        "id": id,
        "version": "0.1.0",
        "name": id,
        "description": "Counts words, and greets each person once.",
        "roundel_version": f">={version('roundel')}",
        "entrypoint": "main.py",
        "permissions": ["read_workspace", "write_workspace"],
        "provides": {
            "tools": [_function("count_words", "Count the words of a text.", "read", "text")],
            "actions": [_function("greet", "Greet someone, once.", "write", "name")],
        },
    }
    files = {PLUGIN_FILE: f"{json.dumps(manifest, indent=2)}\n".encode(), "main.py": _CODE.format(id=id).encode()}
    if there := [name for name in files if (folder / name).exists()]:
        raise CommandError(f"{folder} has {', '.join(there)} already. Nothing was changed. Name an empty folder.")
    try:
        archives.write(files, folder)
    except OSError as error:
        raise CommandError(
            f"Cannot write {error.filename}: {error.strerror}. Name a folder that you can write to."
        ) from None
    if as_json:
        print_json({"id": id, "folder": folder, "files": [*files]})
        return
    out.print(safe("".join(f"  {folder / name}\n" for name in files)))
    out.print(safe(f"Next:  roundel plugins install {shlex.quote(str(folder))} --enable"))
    out.print(f"""Then:  roundel plugins run {id} greet '{{"name": "Ada"}}'""")


def validate_plugin(
    source: Annotated[Path, Argument(exists=True, help="A folder or an archive.")] = Path(), as_json: AsJson = False
) -> None:
    """List all that is wrong with a plugin or a bundle. Needs no server, and runs none of its code."""
    bundle = _read_package(source).bundle
    if as_json:
        print_json({"valid": not bundle.errors, **dict(bundle)})
    elif not bundle.errors:
        out.print(f"No problems in the {bundle.kind} {bundle.id} {bundle.version}.")
    if bundle.errors:
        print_error("" if as_json else "\n".join(map(str, bundle.errors)))
        raise typer.Exit(1)


def _read_package(source: Path) -> Package:
    if source.is_dir() or source.name.lower() == PLUGIN_FILE:
        return package_of_folder((source if source.is_dir() else source.parent).resolve())
    try:
        return package_of_archive(source.read_bytes())
    except OSError as error:
        raise CommandError(f"Cannot read {source}: {error.strerror}.") from None


def read_valid_package(source: Path) -> Package:
    if (package := _read_package(source)).bundle.errors:
        raise CommandError("\n".join(map(str, package.bundle.errors)))
    return package


def _function(name: str, description: str, effect: str, parameter: str) -> dict[str, object]:
    parameters = {"type": "object", "properties": {parameter: {"type": "string"}}, "required": [parameter]}
    return {"name": name, "description": description, "effect": effect, "parameters": parameters}
