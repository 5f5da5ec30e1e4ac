"""The commands on a plugin's folder, which need no server."""

import json
import re
import shlex
from importlib.metadata import version
from pathlib import Path

import typer

from roundel_cli.failing import Stop
from roundel_cli.terminal.output import complain, out, print_json, safe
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


def new(id: str, folder: Path | None, as_json: bool) -> None:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{1,50}", id):
        raise Stop("Give an id of 2 to 51 of a-z, 0-9, '-' and '_', beginning with a letter or a digit.")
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
        raise Stop(f"{folder} has {', '.join(there)} already. Nothing was changed. Name an empty folder.")
    try:
        archives.write(files, folder)
    except OSError as error:
        raise Stop(f"Cannot write {error.filename}: {error.strerror}. Name a folder that you can write to.") from None
    if as_json:
        print_json({"id": id, "folder": folder, "files": [*files]})
        return
    out.print(safe("".join(f"  {folder / name}\n" for name in files)))
    out.print(safe(f"Next:  roundel plugins install {shlex.quote(str(folder))} --enable"))
    out.print(f"""Then:  roundel plugins run {id} greet '{{"name": "Ada"}}'""")


def validate(source: Path, as_json: bool) -> None:
    bundle = read(source).bundle
    if as_json:
        print_json({"valid": not bundle.errors, **dict(bundle)})
    elif not bundle.errors:
        out.print(f"No problems in the {bundle.kind} {bundle.id} {bundle.version}.")
    if bundle.errors:
        complain("" if as_json else "\n".join(map(str, bundle.errors)))
        raise typer.Exit(1)


def read(source: Path) -> Package:
    if source.is_dir() or source.name.lower() == PLUGIN_FILE:
        return package_of_folder((source if source.is_dir() else source.parent).resolve())
    try:
        return package_of_archive(source.read_bytes())
    except OSError as error:
        raise Stop(f"Cannot read {source}: {error.strerror}.") from None


def sound(source: Path) -> Package:
    if (package := read(source)).bundle.errors:
        raise Stop("\n".join(map(str, package.bundle.errors)))
    return package


def _function(name: str, description: str, effect: str, parameter: str) -> dict[str, object]:
    parameters = {"type": "object", "properties": {parameter: {"type": "string"}}, "required": [parameter]}
    return {"name": name, "description": description, "effect": effect, "parameters": parameters}
