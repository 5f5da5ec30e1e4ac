"""The result of a composed team, for people: an analyzer's report as its summary and findings."""

from roundel_cli.terminal.output import out, readable, safe
from roundel_contracts.base import Json

_SHOWN_FINDINGS = 10


def print_outputs(run: str, outputs: dict[str, Json]) -> None:
    """Each member's, under its name."""
    for member, output in outputs.items():
        if output is None:
            continue
        out.print(f"\n{member}", style="bold")
        for line in _lines(run, output) if is_a_report(output) else readable(output).splitlines():
            out.print(safe(f"  {line}"))


def is_a_report(output: Json) -> bool:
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
