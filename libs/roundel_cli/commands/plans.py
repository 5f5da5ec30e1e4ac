"""`roundel plan` and `roundel plans`. No plan is accepted by default, or for want of an answer."""

import os
import shlex
import subprocess
import sys
import termios
from contextlib import suppress
from itertools import islice
from pathlib import Path
from tempfile import mkstemp
from typing import Annotated, cast

import yaml
from rich.console import Console
from rich.text import Text
from typer import Argument, Option

from roundel import ApiError, Client, Run
from roundel_cli.client import connect
from roundel_cli.errors import CommandError
from roundel_cli.options import AsJson, Detach, Limit, group
from roundel_cli.parsers import parse_input
from roundel_cli.terminal.output import err, out, print_error, print_json, print_table, safe
from roundel_cli.terminal.reports import follow_composed_run
from roundel_contracts.base import Json
from roundel_contracts.gates import Gate
from roundel_contracts.plans import DEFAULT_MIN_CONFIDENCE, Plan, PlanStatus
from roundel_contracts.recommendations import Priority
from roundel_project.findings import UnreadableSource
from roundel_project.sources import read_text
from roundel_project.yaml_parser import read_yaml
from roundel_values.json_values import shorten

app = group()


def plan(
    task: Annotated[str, Argument(help="What you want done, in words; or - for standard input.")],
    path: Annotated[str | None, Option(help="The folder that it is about, under the project's `files`.")] = None,
    priority: Annotated[str, Option(help="low, normal or high.")] = "normal",
    rules: Annotated[bool, Option("--rules", help="Plan by rules, and ask no model.")] = False,
    as_json: AsJson = False,
) -> None:
    """The team does not run."""
    text = parse_input(task, as_text=True)
    _print(connect().plans.create(text, path=path, priority=cast(Priority, priority), rules=rules), as_json)


def run_auto(
    task: str, path: str | None, review: bool, budget: dict[str, Json] | None, detach: bool, as_json: bool
) -> None:
    """`roundel run --auto`: compose a team, and run it unless the plan needs a person."""
    client = connect()
    made = client.plans.create(parse_input(task, as_text=True), path=path, budget=budget, start=True, review=review)
    _describe(made, err)
    if made.run:
        follow_composed_run(client, client.runs.get(made.run), detach, as_json)
    elif _is_interactive() and (started := _ask(client, made)):
        follow_composed_run(client, started, detach, as_json)
    else:
        made = client.plans.get(made.id)
        if as_json:
            print_json(made)
        why = "A review was asked for" if review else f"The composer is less sure than {DEFAULT_MIN_CONFIDENCE}"
        raise CommandError(
            "The plan is rejected." if made.status == "rejected" else f"{why}, so nothing has run. {_accept_hint(made)}"
        )


@app.command("list")
def list_plans(
    status: Annotated[str | None, Option(help="proposed, accepted or rejected.")] = None,
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """List plans, newest first."""
    found = list(islice(connect().plans.list(status=cast(PlanStatus | None, status)), limit))
    rows = ((it.id, it.status, it.strategy, f"{it.confidence:.2f}", it.run or "", shorten(it.task, 60)) for it in found)
    heads = ("ID", "STATUS", "STRATEGY", "CONFIDENCE", "RUN", "TASK")
    print_json(found) if as_json else print_table(heads, rows, 'No plans. Make one with `roundel plan "TASK"`.')


@app.command("show")
def show_plan(plan: str, as_json: AsJson = False) -> None:
    """Show a plan's team, reasons and estimate."""
    _print(connect().plans.get(plan), as_json)


@app.command("edit")
def edit_plan(
    plan: str,
    file: Annotated[
        Path | None, Argument(exists=True, dir_okay=False, help="A team. Without it, $EDITOR opens.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Replace a plan's team. It does not run yet."""
    client = connect()
    if file is None and not _is_interactive():
        raise CommandError("There is no terminal for an editor. Give a file that holds the team.")
    _print(
        client.plans.edit(plan, _read_team(file)) if file else _edit_in_editor(client, client.plans.get(plan)), as_json
    )


@app.command("accept")
def accept_plan(
    plan: str,
    digest: Annotated[str | None, Option(help="Refuse if the plan is no longer the one with this digest.")] = None,
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Start a plan's run, and follow it."""
    client = connect()
    follow_composed_run(client, client.plans.accept(plan, digest=digest), detach, as_json)


@app.command("reject")
def reject_plan(plan: str, as_json: AsJson = False) -> None:
    """See that a plan never runs."""
    rejected = connect().plans.reject(plan)
    print_json(rejected) if as_json else out.print(f"{rejected.id} is rejected.")


def _is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def _ask(client: Client, plan: Plan) -> Run | None:
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed before the question is no answer to it.
            word = err.input("\n[a]ccept, [e]dit, [r]eject or later? ", markup=False).strip().lower()
            if word in ("a", "accept"):
                return client.plans.accept(plan.id, digest=plan.digest)
            if word in ("r", "reject"):
                client.plans.reject(plan.id)
            if word in ("r", "reject", "later"):
                break
            if word in ("e", "edit"):
                try:
                    _describe(plan := _edit_in_editor(client, plan), err)
                except CommandError as error:
                    print_error(str(error))
    return None


def _edit_in_editor(client: Client, plan: Plan) -> Plan:
    """Open the plan's team in $EDITOR. If the edit is refused, its file is kept."""
    handle, name = mkstemp(prefix=f"{plan.id}-", suffix=".yaml")
    with os.fdopen(handle, "w", encoding="utf-8") as file:
        yaml.safe_dump(plan.definition, file, sort_keys=False, allow_unicode=True)
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        subprocess.run([*shlex.split(editor), name], check=True)
        edited = client.plans.edit(plan.id, _read_team(Path(name)), digest=plan.digest)
    except (OSError, ValueError, subprocess.CalledProcessError, ApiError, CommandError) as error:
        raise CommandError(
            f"{error}\nThe plan is unchanged. Your text is kept: roundel plans edit {plan.id} {name}"
        ) from None
    Path(name).unlink()
    return edited


def _read_team(file: Path) -> dict[str, Json]:
    try:
        team = read_yaml(read_text(file)).value
    except UnreadableSource as error:
        raise CommandError(f"{file}:{error.line}: {error}") from None
    if not isinstance(team, dict):
        raise CommandError(f"{file} holds no team. Give `strategy` and `members`.")
    return team


def _print(plan: Plan, as_json: bool) -> None:
    if as_json:
        print_json(plan)
        return
    _describe(plan, out)
    if not plan.run and plan.status != "rejected":
        out.print(f"\n{_accept_hint(plan)}")


def _accept_hint(plan: Plan) -> str:
    return f"To run it: roundel plans accept {plan.id} --digest {plan.digest} (or edit, or reject)"


def _describe(plan: Plan, console: Console) -> None:
    """Print a plan. An edited team is shown whole, since it may hold anything."""
    estimate = plan.estimate
    cost = "cost unknown, as a model has no price" if estimate.cost_usd is None else f"${estimate.cost_usd:.4f}"
    basis = "from past runs" if estimate.basis == "history" else "a rough guess"
    decided = f" by {plan.decided_by}" if plan.decided_by else ""
    if plan.edited_by:
        team = [f"as edited by {plan.edited_by}:", *yaml.safe_dump(plan.definition, sort_keys=False).splitlines()]
    else:
        members = [*plan.definition["members"], *plan.definition.get("roles", {}).values()]
        team = [each.get("agent") or f"{each['tool']} (tool)" for each in members]
    lines = {
        "Plan": [f"{plan.id}, {plan.status}{decided}" + (f", as {plan.run}" if plan.run else "")],
        "Task": [
            shorten(plan.task, 300),
            f"{plan.complexity}, {plan.domain.replace('_', ' ')}, in {plan.input['path']}",
        ],
        "Strategy": [plan.strategy],
        "Team": team,
        "Gates": [_gate_line(gate) for gate in plan.gates],
        "Estimate": [f"{estimate.seconds:.{0 if estimate.seconds >= 10 else 1}f} s, {cost} ({basis})"],
        "Confidence": [f"{plan.confidence:.2f}, by {'a model' if plan.composed_by == 'model' else 'rules'}"],
        "Reasons": list(plan.reasons),
        "History": [each.reason for each in plan.recommendations if each.runs],
    }
    for label, values in lines.items():
        for nth, value in enumerate(values):
            console.print(Text.assemble((f"{'' if nth else label:<12}", "bold"), safe(value.replace("\n", " "))))


def _gate_line(gate: Gate) -> str:
    bounds = " and ".join(f"{sign} {it:g}" for sign, it in ((">=", gate.min), ("<=", gate.max)) if it is not None)
    return f"{gate.member or 'each member'}: {gate.metric} {bounds}{'' if gate.required else ' (only recorded)'}"
