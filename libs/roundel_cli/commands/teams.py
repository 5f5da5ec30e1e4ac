"""`roundel teams` and `roundel strategies`, with what the composer has learnt from earlier runs."""

from itertools import islice
from typing import Annotated, cast

import yaml
from typer import Argument, Option

from roundel_cli.client import connect
from roundel_cli.options import AsJson, Detach, Limit, group
from roundel_cli.parsers import parse_budget, parse_input
from roundel_cli.terminal.output import print_applied, print_json, print_table, safe
from roundel_cli.terminal.reports import follow_composed_run
from roundel_contracts.recommendations import Domain
from roundel_values.json_values import as_text, shorten

strategies_app = group()
teams_app = group()

_TASK_TYPES = "testing, security, code_quality, documentation, performance, architecture, refactoring or general."


@strategies_app.command("list")
def list_strategies(as_json: AsJson = False) -> None:
    """List the strategies."""
    found = list(connect().strategies())
    rows = ((each.name, each.description) for each in found)
    print_json(found) if as_json else print_table(("STRATEGY", "DOES"), rows, "")


@strategies_app.command("recommend")
def recommend_strategies(
    task_type: Annotated[str, Argument(help=_TASK_TYPES)] = "general",
    team_size: Annotated[int, Option(min=1, help="How many members the team has.")] = 2,
    conditions: Annotated[bool, Option("--conditions", help="The team branches.")] = False,
    nesting: Annotated[bool, Option("--nesting", help="It holds other teams.")] = False,
    agents: Annotated[bool, Option(help="It has agents, and not tools alone.")] = True,
    priority: Annotated[str, Option(help="low, normal or high.")] = "normal",
    as_json: AsJson = False,
) -> None:
    """Give the three strategies that have done best at such tasks."""
    context: dict[str, int | str] = {
        "team_size": team_size,
        "conditions": conditions,
        "nesting": nesting,
        "agents": agents,
        "priority": priority,
    }
    found = list(connect().plans.recommend(cast(Domain, task_type), **context))
    rows = (
        (it.strategy, f"{it.score:.2f}", _number(it.seconds, ".1f"), _number(it.cost_usd, ".4f"), it.reason)
        for it in found
    )
    print_json(found) if as_json else print_table(("STRATEGY", "SCORE", "SECONDS", "USD", "WHY"), rows, "")


@teams_app.command("search")
def search_teams(
    words: Annotated[str, Argument(help="Words, or a task in words. Without them, all.")] = "",
    task_type: Annotated[str | None, Option(help=_TASK_TYPES)] = None,
    min_success_rate: Annotated[float, Option(min=0, max=1, help="The least share of runs that succeeded.")] = 0,
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """Find teams that have succeeded, with their uses, success rate and quality."""
    kind = cast(Domain | None, task_type)
    found = list(islice(connect().saved_teams.search(words, task_type=kind, min_success_rate=min_success_rate), limit))
    rows = (
        (it.id, it.name, it.strategy, it.uses, f"{it.success_rate:.0%}", _number(it.quality, ".2f"),
         shorten(", ".join(it.members), 70))
        for it in found
    )  # fmt: skip
    heads = ("ID", "NAME", "STRATEGY", "USES", "SUCCESS", "QUALITY", "MEMBERS")
    print_json(found) if as_json else print_table(heads, rows, "No such team has succeeded yet.")


@teams_app.command("show")
def show_team(team: str, as_json: AsJson = False) -> None:
    """Print a saved team's definitions, as `roundel definitions import` takes them."""
    saved = connect().saved_teams.get(team)
    text = yaml.safe_dump({"definitions": list(saved.definitions)}, sort_keys=False)
    print_json(saved) if as_json else print(safe(text), end="")


@teams_app.command("store")
def store_team(
    team: str,
    name: Annotated[str | None, Argument(help="By default, the one that it had.")] = None,
    as_json: AsJson = False,
) -> None:
    """Store a saved team as a definition, which other teams can then name. Replaces none."""
    applied = connect().saved_teams.store(team, name)
    print_json(applied) if as_json else print_applied(applied)


@teams_app.command("run")
def run_team(
    team: str,
    input: Annotated[str | None, Argument(help="Text, JSON, or - for standard input.")] = None,
    text: Annotated[bool, Option("--text", help="INPUT is text, even if it looks like JSON.")] = False,
    budget: Annotated[list[str] | None, Option(help="Such as usd=1.5,steps=20.")] = None,
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Run a saved team again, as it was saved."""
    client, content = connect(), parse_input(input, text)
    if not isinstance(content, dict) and "${input.path}" in as_text(client.saved_teams.get(team).definitions[0]):
        content = {"task": content, "path": "."}  # The input that a composed team takes.
    follow_composed_run(client, client.saved_teams.run(team, content, budget=parse_budget(budget)), detach, as_json)


def _number(value: float | None, format: str) -> str:
    return "-" if value is None else f"{value:{format}}"
