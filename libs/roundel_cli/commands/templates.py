"""`roundel templates`."""

from pathlib import Path
from typing import Annotated, cast

import yaml
from typer import Argument, Option

from roundel_cli.client import connect
from roundel_cli.errors import CommandError
from roundel_cli.options import AsJson, group
from roundel_cli.terminal.output import out, print_json, print_table, print_warning, safe
from roundel_contracts.models import Tier
from roundel_project.findings import UnreadableSource
from roundel_project.sources import YAML, read_agent, read_team
from roundel_values.json_values import shorten

app = group()


@app.command("list")
def list_templates(
    capability: Annotated[str | None, Option(help="Such as security_audit.")] = None,
    tier: Annotated[str | None, Option(help="cheap, capable or premium.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the built-in templates and your own."""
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
        print_warning(f"{len(broken)} of these cannot run here. {broken[0].name}: {broken[0].problem}")


@app.command("show")
def show_template(name: str, as_json: AsJson = False) -> None:
    """Print a template as an agent file, to read or to begin your own from."""
    template = connect().templates.get(name)
    if as_json:
        print_json(template)
        return
    keys = template.definition.model_dump(mode="json", exclude_defaults=True, exclude={"prompt"})
    first = {key: keys[key] for key in ("name", "description", "role", "capabilities", "model") if key in keys}
    front_matter = yaml.safe_dump(first | keys, sort_keys=False, allow_unicode=True, width=120)
    print(safe(f"---\n{front_matter}---\n{template.definition.prompt}"))


@app.command("register")
def register_template(file: Annotated[Path, Argument(exists=True, dir_okay=False)], as_json: AsJson = False) -> None:
    """Store an agent file that has `capabilities`."""
    try:
        document = (read_team if file.suffix.lower() in (*YAML, ".json") else read_agent)(file, "agent")
    except UnreadableSource as error:
        raise CommandError(f"{file}:{error.line}: {error}") from None
    if document is None:
        raise CommandError(f"{file} is no agent: one begins with front matter, between two lines of ---.")
    template = connect().templates.register(document.value | {"name": str(document.value["name"])})
    print_json(template) if as_json else out.print(f"{template.name} is registered.")


@app.command("remove")
def remove_template(name: str, as_json: AsJson = False) -> None:
    """Delete a template of your own."""
    connect().templates.remove(name)
    print_json({"name": name, "deleted": True}) if as_json else out.print(f"{name} is removed.")
