"""The commands on a workspace's plugins."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import typer

from roundel import ApiError, Client
from roundel.resources import bundle_calls as calls
from roundel_cli.commands.connecting import connect
from roundel_cli.commands.running import input_of
from roundel_cli.failing import Stop
from roundel_cli.terminal.following import follow, usual_way_to_review
from roundel_cli.terminal.output import complain, out, print_json, print_result, print_table, safe, say, warn
from roundel_contracts.manifests import MEANINGS, Manifest
from roundel_contracts.plugins import ActionResult, Bundle, Plugin
from roundel_core.error_messages import unknown
from roundel_values.json_values import BadValue, parse, shorten


def list_all(as_json: bool) -> None:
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
            warn(f"{plugin.id}: {problem}")


def show(id: str, as_json: bool) -> None:
    plugin = connect().plugins.get(id)
    lines = (*(_described(plugin.manifest) if plugin.manifest else map(str, plugin.errors)), _standing(plugin))
    print_json(plugin) if as_json else out.print(safe("\n".join(lines)))


def install(source: str, grant: Sequence[str] | None, yes: bool, enable: bool, as_json: bool) -> None:
    client, path = connect(), Path(source)
    if path.is_file() or path.name != source or (path / "plugin.json").exists():
        from roundel_cli.commands.plugin_writing import sound
        from roundel_formats.archives import packed

        package = sound(path)
        plugin = client.plugins.install(packed(package.files), agreed(client, package.bundle, grant, yes))
    else:
        bundle = client.marketplace.get(source)
        plugin = client.plugins.install(source, agreed(client, bundle, grant, yes), digest=bundle.digest)
    report(client.plugins.enable(plugin.id) if enable else plugin, as_json)


def agreed(client: Client, bundle: Bundle, grant: Sequence[str] | None, yes: bool) -> Sequence[str] | None:
    """Shows what it asks for. Nothing is granted unless a person says so; None keeps what it has."""
    if bundle.manifest is None:
        raise Stop("\n".join(map(str, bundle.errors)) or f"{bundle.id} is a {bundle.kind}. Use `roundel marketplace`.")
    asked = bundle.manifest.permissions
    say(described(bundle))
    if grant is not None:
        return _permissions([each for each in grant if each != "none"])
    if yes or not asked:
        return asked
    if set(asked) <= set(_asked_before(client, bundle.id)):
        return None
    confirm("Add --yes to grant these, or --grant with some of them, or --grant none.")
    return asked


def described(bundle: Bundle) -> str:
    lines = list(_described(bundle.manifest)) if bundle.manifest else []
    if bundle.triggers:
        names = ", ".join(bundle.triggers)
        lines.append(f"Once it is enabled, these workflows start by themselves, in your name: {names}")
    return "\n".join(lines)


def confirm(with_no_terminal: str) -> None:
    if not sys.stdin.isatty():
        raise Stop(f"Nothing was installed. {with_no_terminal}")
    if not typer.confirm("Grant these, and install it?", err=True):
        raise Stop("Nothing was installed.")


def switch(id: str, on: bool, as_json: bool) -> None:
    client = connect()
    report(client.plugins.enable(id) if on else client.plugins.disable(id), as_json)
    if not on and (broken := _what_breaks(client, id)):
        warn(broken)


def regrant(id: str, permissions: Sequence[str], add: bool, as_json: bool) -> None:
    plugins, named = connect().plugins, set(_permissions(permissions))
    has: set[str] = set(plugins.get(id).grants)
    report(plugins.grant(id, sorted(has | named if add else has - named)), as_json)


def uninstall(id: str, as_json: bool) -> None:
    client = connect()
    broken = _what_breaks(client, id)
    client.plugins.uninstall(id)
    print_json({"id": id, "status": "uninstalled"}) if as_json else out.print(f"{id} is uninstalled.")
    if broken:
        warn(broken)


def _what_breaks(client: Client, id: str) -> str:
    """A plugin can be taken away even while this cannot be found out."""
    try:
        found = client.send(calls.get_dependents(id), retry_seconds=1)
    except ApiError as error:
        return f"It is not known what needs {id}. {error}"
    return " ".join(f"These {kind} cannot run without it: {', '.join(names)}." for kind, names in found if names)


def run(id: str, action: str, arguments: str, as_json: bool) -> None:
    try:
        given = parse(input_of(arguments, as_text=True))
    except BadValue as error:
        raise Stop(f"The arguments are not a JSON object: {error}.") from None
    if not isinstance(given, dict):
        raise Stop("""Give the arguments as a JSON object, such as '{"name": "Ada"}'.""")
    client = connect()
    try:
        result = client.plugins.run(id, action, given, wait=0)
    except ApiError as error:
        raise Stop(" ".join(flaw.message for flaw in error.problem.errors) or str(error)) from None
    if result.run:
        say(result.run)
        follow(client, client.runs.get(result.run), usual_way_to_review(), aloud=False)
        result = ActionResult.of(client.runs.get(result.run))
    if as_json:
        print_json(result)
    elif result.status == "ok":
        print_result(result.output)
    else:
        (say if result.status == "skipped" else complain)(f"{result.status}: {result.reason}")
    if result.status not in ("ok", "skipped"):
        raise typer.Exit(1)


def report(plugin: Plugin, as_json: bool) -> None:
    print_json(plugin) if as_json else out.print(safe(_standing(plugin)))


def _standing(plugin: Plugin) -> str:
    more = f" Next: roundel plugins enable {plugin.id}" if plugin.status == "installed" else ""
    return f"{plugin.id} is {plugin.status}, and is granted {', '.join(plugin.grants) or 'nothing'}.{more}"


def _described(manifest: Manifest) -> Iterator[str]:
    yield f"{manifest.id} {manifest.version}: {shorten(manifest.description or manifest.name, 300)}".removesuffix(": ")
    for kind, provided in manifest.provides:
        if names := [each if isinstance(each, str) else f"{each.name} ({each.effect})" for each in provided]:
            yield f"  {kind}: {', '.join(names)}"
    yield "It asks for:" if manifest.permissions else "It asks for no permission."
    yield from (f"  {each:<17}{MEANINGS[each]}" for each in manifest.permissions)


def _asked_before(client: Client, id: str) -> Sequence[str]:
    old = next((each for each in client.plugins.list() if each.id == id), None)
    return old.manifest.permissions if old and old.manifest and old.status != "available" else ()


def _permissions(given: Sequence[str]) -> list[str]:
    names = [name.strip() for each in given for name in each.split(",") if name.strip()]
    if strays := [name for name in names if name not in MEANINGS]:
        raise Stop(unknown("permission", strays[0], MEANINGS))
    return names
