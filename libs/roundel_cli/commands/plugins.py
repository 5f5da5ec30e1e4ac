"""`roundel plugins`."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from roundel import ApiError, Client
from roundel.calls import ApiCall, path
from roundel_cli.client import connect
from roundel_cli.commands.plugin_source import new_plugin, read_valid_package, validate_plugin
from roundel_cli.errors import CommandError
from roundel_cli.options import AsJson, group
from roundel_cli.parsers import parse_arguments
from roundel_cli.terminal.output import (
    out,
    print_error,
    print_json,
    print_result,
    print_status,
    print_table,
    print_warning,
    safe,
)
from roundel_cli.terminal.progress import default_review_handler, follow
from roundel_contracts.manifests import MEANINGS, Manifest
from roundel_contracts.plugins import ActionResult, Bundle, Dependents, Plugin
from roundel_core.error_messages import unknown
from roundel_formats.archives import packed
from roundel_values.json_values import shorten

app = group()

app.command("new")(new_plugin)
app.command("validate")(validate_plugin)

Grant = Annotated[list[str] | None, Option(help="Grant only these permissions, with commas between; or none.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Grant all that it asks for, without a question.")]
Enable = Annotated[bool, Option("--enable", help="Enable the plugin too.")]


@app.command("list")
def list_plugins(as_json: AsJson = False) -> None:
    """List the installed, available and invalid plugins."""
    plugins = list(connect().plugins.list())
    if as_json:
        print_json(plugins)
        return
    rows = (
        (p.id, p.manifest.version if p.manifest else "", p.status, ", ".join(p.grants),
         shorten(p.manifest.description, 70) if p.manifest else "")
        for p in plugins
    )  # fmt: skip
    print_table(("ID", "VERSION", "STATUS", "GRANTS", "DESCRIPTION"), rows, "No plugins.")
    for plugin in plugins:
        for problem in filter(None, (*plugin.errors, plugin.reason)):
            print_warning(f"{plugin.id}: {problem}")


@app.command("show")
def show_plugin(id: str, as_json: AsJson = False) -> None:
    """Show what a plugin provides, asks for and is granted."""
    plugin = connect().plugins.get(id)
    lines = (*(_manifest_lines(plugin.manifest) if plugin.manifest else map(str, plugin.errors)), _status_line(plugin))
    print_json(plugin) if as_json else out.print(safe("\n".join(lines)))


@app.command("install")
def install_plugin(
    source: Annotated[str, Argument(help="An available plugin's id, a folder or an archive.")],
    grant: Grant = None,
    yes: Yes = False,
    enable: Enable = False,
    as_json: AsJson = False,
) -> None:
    """Show what a plugin asks for, and install or upgrade it."""
    client, local = connect(), Path(source)
    if local.is_file() or local.name != source or (local / "plugin.json").exists():
        package = read_valid_package(local)
        plugin = client.plugins.install(packed(package.files), choose_grants(client, package.bundle, grant, yes))
    else:
        bundle = client.marketplace.get(source)
        plugin = client.plugins.install(source, choose_grants(client, bundle, grant, yes), digest=bundle.digest)
    print_plugin(client.plugins.enable(plugin.id) if enable else plugin, as_json)


@app.command("enable")
def enable_plugin(id: str, as_json: AsJson = False) -> None:
    """Add a plugin's tools, actions and definitions to the workspace."""
    print_plugin(connect().plugins.enable(id), as_json)


@app.command("disable")
def disable_plugin(id: str, as_json: AsJson = False) -> None:
    """Take a plugin's tools, actions and definitions away. It keeps its grants and its values."""
    client = connect()
    print_plugin(client.plugins.disable(id), as_json)
    if broken := _dependents_warning(client, id):
        print_warning(broken)


@app.command("grant")
def grant_plugin(id: str, permissions: list[str], as_json: AsJson = False) -> None:
    """Grant permissions that it declares."""
    plugins, added = connect().plugins, _parse_permissions(permissions)
    print_plugin(plugins.grant(id, sorted({*plugins.get(id).grants, *added})), as_json)


@app.command("revoke")
def revoke_plugin(id: str, permissions: list[str], as_json: AsJson = False) -> None:
    """Take permissions back, from calls in flight too."""
    plugins, removed = connect().plugins, _parse_permissions(permissions)
    print_plugin(plugins.grant(id, sorted({*plugins.get(id).grants}.difference(removed))), as_json)


@app.command("uninstall")
def uninstall_plugin(id: str, as_json: AsJson = False) -> None:
    """Remove a plugin, with all that it provided and stored."""
    client = connect()
    broken = _dependents_warning(client, id)
    client.plugins.uninstall(id)
    print_json({"id": id, "status": "uninstalled"}) if as_json else out.print(f"{id} is uninstalled.")
    if broken:
        print_warning(broken)


@app.command("run")
def run_action(
    id: str,
    action: str,
    arguments: Annotated[str, Argument(help="A JSON object, or - for standard input.")] = "{}",
    as_json: AsJson = False,
) -> None:
    """Run an action, under the same permissions as any run."""
    given = parse_arguments(arguments, '{"name": "Ada"}')
    client = connect()
    try:
        result = client.plugins.run(id, action, given, wait=0)
    except ApiError as error:
        raise CommandError(" ".join(flaw.message for flaw in error.problem.errors) or str(error)) from None
    if result.run:
        print_status(result.run)
        follow(client, client.runs.get(result.run), default_review_handler(), to_stdout=False)
        result = ActionResult.of(client.runs.get(result.run))
    if as_json:
        print_json(result)
    elif result.status == "ok":
        print_result(result.output)
    else:
        (print_status if result.status == "skipped" else print_error)(f"{result.status}: {result.reason}")
    if result.status not in ("ok", "skipped"):
        raise typer.Exit(1)


def choose_grants(client: Client, bundle: Bundle, grant: Sequence[str] | None, yes: bool) -> Sequence[str] | None:
    """Show what a plugin asks for, and return what the person grants. None keeps the grants that it has."""
    if bundle.manifest is None:
        raise CommandError(
            "\n".join(map(str, bundle.errors)) or f"{bundle.id} is a {bundle.kind}. Use `roundel marketplace`."
        )
    asked = bundle.manifest.permissions
    print_status(describe_bundle(bundle))
    if grant is not None:
        return _parse_permissions([each for each in grant if each != "none"])
    if yes or not asked:
        return asked
    if set(asked) <= set(_installed_permissions(client, bundle.id)):
        return None
    confirm_grants("Add --yes to grant these, or --grant with some of them, or --grant none.")
    return asked


def describe_bundle(bundle: Bundle) -> str:
    lines = list(_manifest_lines(bundle.manifest)) if bundle.manifest else []
    if bundle.triggers:
        names = ", ".join(bundle.triggers)
        lines.append(f"Once it is enabled, these workflows start by themselves, in your name: {names}")
    return "\n".join(lines)


def confirm_grants(with_no_terminal: str) -> None:
    if not sys.stdin.isatty():
        raise CommandError(f"Nothing was installed. {with_no_terminal}")
    if not typer.confirm("Grant these, and install it?", err=True):
        raise CommandError("Nothing was installed.")


def print_plugin(plugin: Plugin, as_json: bool) -> None:
    print_json(plugin) if as_json else out.print(safe(_status_line(plugin)))


def _dependents_warning(client: Client, id: str) -> str:
    """What cannot run without a plugin. A failure to find out does not stop its removal."""
    try:
        found = client.send(ApiCall("GET", path("plugins", id, "/dependents"), Dependents), retry_seconds=1)
    except ApiError as error:
        return f"It is not known what needs {id}. {error}"
    return " ".join(f"These {kind} cannot run without it: {', '.join(names)}." for kind, names in found if names)


def _status_line(plugin: Plugin) -> str:
    more = f" Next: roundel plugins enable {plugin.id}" if plugin.status == "installed" else ""
    return f"{plugin.id} is {plugin.status}, and is granted {', '.join(plugin.grants) or 'nothing'}.{more}"


def _manifest_lines(manifest: Manifest) -> Iterator[str]:
    yield f"{manifest.id} {manifest.version}: {shorten(manifest.description or manifest.name, 300)}".removesuffix(": ")
    for kind, provided in manifest.provides:
        if names := [each if isinstance(each, str) else f"{each.name} ({each.effect})" for each in provided]:
            yield f"  {kind}: {', '.join(names)}"
    yield "It asks for:" if manifest.permissions else "It asks for no permission."
    yield from (f"  {each:<17}{MEANINGS[each]}" for each in manifest.permissions)


def _installed_permissions(client: Client, id: str) -> Sequence[str]:
    old = next((each for each in client.plugins.list() if each.id == id), None)
    return old.manifest.permissions if old and old.manifest and old.status != "available" else ()


def _parse_permissions(given: Sequence[str]) -> list[str]:
    names = [name.strip() for each in given for name in each.split(",") if name.strip()]
    if unknown_names := [name for name in names if name not in MEANINGS]:
        raise CommandError(unknown("permission", unknown_names[0], MEANINGS))
    return names
