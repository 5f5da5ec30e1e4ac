"""The commands on templates."""

from pathlib import Path
from typing import cast

import yaml

from roundel_cli.commands.connecting import connect
from roundel_cli.failing import Stop
from roundel_cli.terminal.output import out, print_json, print_table, safe, warn
from roundel_contracts.models import Tier
from roundel_project.findings import UnreadableFile
from roundel_project.sources import YAML, read_agent, read_team
from roundel_values.json_values import shorten


def list_all(capability: str | None, tier: str | None, as_json: bool) -> None:
    found = list(connect().templates.list(capability=capability, tier=cast(Tier | None, tier)))
    if as_json:
        print_json(found)
        return
    rows = (
        (
            it.name,
            it.tier or "",
            ", ".join(it.capabilities),
            "built in" if it.built_in else "yours",
            shorten(it.description, 70),
        )
        for it in found
    )
    print_table(("NAME", "TIER", "CAPABILITIES", "FROM", "DESCRIPTION"), rows, "No such templates.")
    if broken := [each for each in found if each.problem]:
        warn(f"{len(broken)} of these cannot run here. {broken[0].name}: {broken[0].problem}")


def show(name: str, as_json: bool) -> None:
    template = connect().templates.get(name)
    if as_json:
        print_json(template)
        return
    keys = template.definition.model_dump(mode="json", exclude_defaults=True, exclude={"prompt"})
    first = {key: keys[key] for key in ("name", "description", "role", "capabilities", "model") if key in keys}
    front_matter = yaml.safe_dump(first | keys, sort_keys=False, allow_unicode=True, width=120)
    print(safe(f"---\n{front_matter}---\n{template.definition.prompt}"))


def register(file: Path, as_json: bool) -> None:
    try:
        document = (read_team if file.suffix.lower() in (*YAML, ".json") else read_agent)(file, "agent")
    except UnreadableFile as error:
        raise Stop(f"{file}:{error.line}: {error}") from None
    if document is None:
        raise Stop(f"{file} is no agent: one begins with front matter, between two lines of ---.")
    template = connect().templates.register(document.value | {"name": str(document.value["name"])})
    print_json(template) if as_json else out.print(f"{template.name} is registered.")


def remove(name: str, as_json: bool) -> None:
    connect().templates.remove(name)
    print_json({"name": name, "deleted": True}) if as_json else out.print(f"{name} is removed.")
