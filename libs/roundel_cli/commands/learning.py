"""The commands on what was learnt: the strategies to use, and the teams that worked."""

from collections.abc import Mapping
from itertools import islice
from typing import cast

import yaml

from roundel_cli.commands.connecting import connect
from roundel_cli.commands.plans import attend
from roundel_cli.terminal.output import print_json, print_table, safe
from roundel_contracts.base import Json
from roundel_contracts.recommendations import Domain
from roundel_values.json_values import as_text, shorten


def recommend(task_type: str, context: Mapping[str, int | str], as_json: bool) -> None:
    found = list(connect().plans.recommend(cast(Domain, task_type), **context))
    rows = (
        (it.strategy, f"{it.score:.2f}", _figure(it.seconds, ".1f"), _figure(it.cost_usd, ".4f"), it.reason)
        for it in found
    )
    print_json(found) if as_json else print_table(("STRATEGY", "SCORE", "SECONDS", "USD", "WHY"), rows, "")


def search(words: str, task_type: str | None, min_success_rate: float, limit: int, as_json: bool) -> None:
    kind = cast(Domain | None, task_type)
    found = list(islice(connect().saved_teams.search(words, task_type=kind, min_success_rate=min_success_rate), limit))
    rows = (
        (it.id, it.name, it.strategy, it.uses, f"{it.success_rate:.0%}", _figure(it.quality, ".2f"),
         shorten(", ".join(it.members), 70))
        for it in found
    )  # fmt: skip
    heads = ("ID", "NAME", "STRATEGY", "USES", "SUCCESS", "QUALITY", "MEMBERS")
    print_json(found) if as_json else print_table(heads, rows, "No such team has succeeded yet.")


def show(id: str, as_json: bool) -> None:
    saved = connect().saved_teams.get(id)
    text = yaml.safe_dump({"definitions": list(saved.definitions)}, sort_keys=False)
    print_json(saved) if as_json else print(safe(text), end="")


def store(id: str, name: str | None, as_json: bool) -> None:
    applied = connect().saved_teams.store(id, name)
    rows = ((each.name, each.version, "stored" if each.changed else "unchanged") for each in applied)
    print_json(applied) if as_json else print_table(("NAME", "VERSION", ""), rows, "")


def run(id: str, input: Json, budget: dict[str, Json] | None, detach: bool, as_json: bool) -> None:
    """A composed team takes a task and a path, so text alone is made into those."""
    client = connect()
    if not isinstance(input, dict) and "${input.path}" in as_text(client.saved_teams.get(id).definitions[0]):
        input = {"task": input, "path": "."}
    attend(client, client.saved_teams.run(id, input, budget=budget), detach, as_json)


def _figure(value: float | None, format: str) -> str:
    return "-" if value is None else f"{value:{format}}"
