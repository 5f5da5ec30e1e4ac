"""Prints the result of a composed team: an analyzer's report as its summary and findings."""

from roundel import Client, Run, RunFailed
from roundel_cli.terminal.output import out, print_result, readable, safe
from roundel_cli.terminal.progress import follow_and_print
from roundel_contracts.base import Json

_SHOWN_FINDINGS = 10


def follow_composed_run(client: Client, started: Run, detach: bool, as_json: bool) -> None:
    """Follow a composed team's run. A failed gate is a verdict, so the members' findings are printed even then."""
    try:
        follow_and_print(client, started, detach=detach, as_json=as_json, show=_show_result)
    except RunFailed as failed:
        if not as_json and failed.run.error and failed.run.error.code == "gate_failed":
            _print_outputs(started.id, _outputs(client.runs.get(started.id)))
        raise


def _show_result(run: Run) -> None:
    """Print the run's output, or every report if all members were analyzers."""
    outputs = _outputs(run)
    if outputs and all(map(_is_report, outputs.values())):
        _print_outputs(run.id, outputs)
    else:
        print_result(run.output)


def _outputs(run: Run) -> dict[str, Json]:
    return {step.id: step.output for step in run.steps if step.path in run.steps[0].members}


def _print_outputs(run: str, outputs: dict[str, Json]) -> None:
    """Print each member's output under its name."""
    for member, output in outputs.items():
        if output is None:
            continue
        out.print(f"\n{member}", style="bold")
        for line in _lines(run, output) if _is_report(output) else readable(output).splitlines():
            out.print(safe(f"  {line}"))


def _is_report(output: Json) -> bool:
    return (
        isinstance(output, dict)
        and {"analyzer", "summary"} <= output.keys()
        and isinstance(output.get("findings_left_out"), int)
        and isinstance(findings := output.get("findings"), list)
        and all(isinstance(it, dict) and {"file", "line", "severity", "message"} <= it.keys() for it in findings)
    )


def _lines(run: str, report: dict[str, Json]) -> list[str]:
    lines = [str(report["summary"])]
    for each in report["findings"][:_SHOWN_FINDINGS]:
        place = f"{each['file']}:{each['line']}" if each["line"] else each["file"]
        lines.append(f"{each['severity']!s:<7}{place}  {each['message']}")
    if more := len(report["findings"][_SHOWN_FINDINGS:]) + report["findings_left_out"]:
        lines.append(f"And {more} more: roundel runs show {run}")
    return lines
