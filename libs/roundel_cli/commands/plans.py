"""The commands on plans. No answer is ever a yes."""

import os
import shlex
import subprocess
import sys
import termios
from contextlib import suppress
from itertools import islice
from pathlib import Path
from tempfile import mkstemp
from typing import cast

import yaml
from rich.console import Console
from rich.text import Text

from roundel import ApiError, Client, Run, RunFailed
from roundel_cli.commands.connecting import connect
from roundel_cli.commands.running import input_of, see_through
from roundel_cli.failing import Stop
from roundel_cli.terminal.output import complain, err, out, print_json, print_result, print_table, safe
from roundel_cli.terminal.reports import is_a_report, print_outputs
from roundel_contracts.base import Json
from roundel_contracts.gates import Gate
from roundel_contracts.plans import DEFAULT_MIN_CONFIDENCE, Plan, PlanStatus
from roundel_contracts.recommendations import Priority
from roundel_project.findings import UnreadableFile
from roundel_project.sources import read_text
from roundel_project.yaml_parser import read_yaml
from roundel_values.json_values import shorten


def plan(task: str, path: str | None, priority: str, rules: bool, as_json: bool) -> None:
    text = input_of(task, as_text=True)
    _print(connect().plans.create(text, path=path, priority=cast(Priority, priority), rules=rules), as_json)


def run_auto(
    task: str, path: str | None, review: bool, budget: dict[str, Json] | None, detach: bool, as_json: bool
) -> None:
    client = connect()
    made = client.plans.create(input_of(task, as_text=True), path=path, budget=budget, start=True, review=review)
    _describe(made, err)
    if made.run:
        attend(client, client.runs.get(made.run), detach, as_json)
    elif _at_a_terminal() and (started := _ask(client, made)):
        attend(client, started, detach, as_json)
    else:
        made = client.plans.get(made.id)
        if as_json:
            print_json(made)
        why = "A review was asked for" if review else f"The composer is less sure than {DEFAULT_MIN_CONFIDENCE}"
        raise Stop("The plan is rejected." if made.status == "rejected" else f"{why}, so nothing has run. {_how(made)}")


def list_all(status: str | None, limit: int, as_json: bool) -> None:
    found = list(islice(connect().plans.list(status=cast(PlanStatus | None, status)), limit))
    rows = ((it.id, it.status, it.strategy, f"{it.confidence:.2f}", it.run or "", shorten(it.task, 60)) for it in found)
    heads = ("ID", "STATUS", "STRATEGY", "CONFIDENCE", "RUN", "TASK")
    print_json(found) if as_json else print_table(heads, rows, 'No plans. Make one with `roundel plan "TASK"`.')


def show(id: str, as_json: bool) -> None:
    _print(connect().plans.get(id), as_json)


def edit(id: str, file: Path | None, as_json: bool) -> None:
    client = connect()
    if file is None and not _at_a_terminal():
        raise Stop("There is no terminal for an editor. Give a file that holds the team.")
    _print(client.plans.edit(id, _team_in(file)) if file else _in_an_editor(client, client.plans.get(id)), as_json)


def accept(id: str, digest: str | None, detach: bool, as_json: bool) -> None:
    client = connect()
    attend(client, client.plans.accept(id, digest=digest), detach, as_json)


def reject(id: str, as_json: bool) -> None:
    rejected = connect().plans.reject(id)
    print_json(rejected) if as_json else out.print(f"{rejected.id} is rejected.")


def attend(client: Client, started: Run, detach: bool, as_json: bool) -> None:
    """A missed gate is a verdict, so what the members found is printed all the same."""
    try:
        see_through(client, started, detach=detach, as_json=as_json, show=_show_result)
    except RunFailed as failed:
        if not as_json and failed.run.error and failed.run.error.code == "gate_failed":
            print_outputs(started.id, _outputs(client.runs.get(started.id)))
        raise


def _show_result(run: Run) -> None:
    """Where only analyzers worked, all of their reports are the result."""
    outputs = _outputs(run)
    if outputs and all(map(is_a_report, outputs.values())):
        print_outputs(run.id, outputs)
    else:
        print_result(run.output)


def _outputs(run: Run) -> dict[str, Json]:
    return {step.id: step.output for step in run.steps if step.path in run.steps[0].members}


def _at_a_terminal() -> bool:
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
                    _describe(plan := _in_an_editor(client, plan), err)
                except Stop as error:
                    complain(str(error))
    return None


def _in_an_editor(client: Client, plan: Plan) -> Plan:
    """An edit that is refused stays in its file."""
    handle, name = mkstemp(prefix=f"{plan.id}-", suffix=".yaml")
    with os.fdopen(handle, "w", encoding="utf-8") as file:
        yaml.safe_dump(plan.definition, file, sort_keys=False, allow_unicode=True)
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        subprocess.run([*shlex.split(editor), name], check=True)
        edited = client.plans.edit(plan.id, _team_in(Path(name)), digest=plan.digest)
    except (OSError, ValueError, subprocess.CalledProcessError, ApiError, Stop) as error:
        raise Stop(f"{error}\nThe plan is unchanged. Your text is kept: roundel plans edit {plan.id} {name}") from None
    Path(name).unlink()
    return edited


def _team_in(file: Path) -> dict[str, Json]:
    try:
        team = read_yaml(read_text(file)).value
    except UnreadableFile as error:
        raise Stop(f"{file}:{error.line}: {error}") from None
    if not isinstance(team, dict):
        raise Stop(f"{file} holds no team. Give `strategy` and `members`.")
    return team


def _print(plan: Plan, as_json: bool) -> None:
    if as_json:
        print_json(plan)
        return
    _describe(plan, out)
    if not plan.run and plan.status != "rejected":
        out.print(f"\n{_how(plan)}")


def _how(plan: Plan) -> str:
    return f"To run it: roundel plans accept {plan.id} --digest {plan.digest} (or edit, or reject)"


def _describe(plan: Plan, console: Console) -> None:
    """An edited team is shown whole, since it may hold anything."""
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
        "Gates": [_bounds(gate) for gate in plan.gates],
        "Estimate": [f"{estimate.seconds:.{0 if estimate.seconds >= 10 else 1}f} s, {cost} ({basis})"],
        "Confidence": [f"{plan.confidence:.2f}, by {'a model' if plan.composed_by == 'model' else 'rules'}"],
        "Reasons": list(plan.reasons),
        "History": [each.reason for each in plan.recommendations if each.runs],
    }
    for label, values in lines.items():
        for nth, value in enumerate(values):
            console.print(Text.assemble((f"{'' if nth else label:<12}", "bold"), safe(value.replace("\n", " "))))


def _bounds(gate: Gate) -> str:
    bounds = " and ".join(f"{sign} {it:g}" for sign, it in ((">=", gate.min), ("<=", gate.max)) if it is not None)
    return f"{gate.member or 'each member'}: {gate.metric} {bounds}{'' if gate.required else ' (only recorded)'}"
