"""A release's verdict from the analyzers' reports, and both as Markdown."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, groupby, zip_longest
from typing import NamedTuple, TypeAlias

from roundel_contracts.gates import Gate
from roundel_tools.analyzers.reports import SEVERITIES, Finding, Received, Verdict, counted

Reports: TypeAlias = Mapping[str, Received | None]

_WORST = 15
_MARKUP = re.compile(r"[\\`*\[\]<>|&~]|(?<![^\W_])_|_(?![^\W_])")
_MARKUP_THAT_LOADS = re.compile(r"<(?=[A-Za-z/!?])|(?<=!)(?=\[)")


class _Reading(NamedTuple):
    name: str
    needs: str
    found: str
    passed: bool


def judge(reports: Reports, gates: Sequence[Gate]) -> Verdict:
    """By rule, so that no text in the repository can talk it into a pass."""
    readings = [_read(gate, reports) for gate in gates]
    missed = [f"{each.name} ({each.found}, needs {each.needs})" for each in readings if not each.passed]
    silent = [name for name, report in reports.items() if report is None or not report.metrics]
    reason = f"{len(gates) - len(missed)} of {counted(len(gates), 'gate')} passed."
    reason += f" Missed: {'; '.join(missed)}." if missed else ""
    reason += f" Could not run: {', '.join(silent)}." if silent else ""
    in_turn = chain.from_iterable(zip_longest(*(report.findings for report in reports.values() if report)))
    findings = sorted(dict.fromkeys(filter(None, in_turn)), key=lambda each: SEVERITIES.index(each.severity))
    worst = tuple(f"{each.place} {each.severity} {each.rule}: {each.message}" for each in findings[:_WORST])
    return Verdict(verdict="fail" if missed or silent else "pass", reason=reason, worst=worst)


def markdown(name: str, verdict: Verdict, reports: Reports, gates: Sequence[Gate], summary: str | None) -> str:
    lines = [f"# Release review of {_text(name)}", "", f"**Verdict: {verdict.verdict}.** {_text(verdict.reason)}", ""]
    lines += ["| Gate | Needs | Found | Result |", "|---|---|---|---|"]
    for it in (_read(gate, reports) for gate in gates):
        lines.append(f"| {_text(it.name)} | {it.needs} | {it.found} | {'passed' if it.passed else '**missed**'} |")
    if summary is None:
        lines += ["", "The agents gave no summary. The run's timeline says why."]
    elif summary:
        lines += ["", "## Priorities", "", "A model wrote this section. It has no bearing on the verdict.", ""]
        lines.append(_MARKUP_THAT_LOADS.sub(r"\g<0> ", summary.strip()))
    for analyzer, report in reports.items():
        lines += ["", f"## {_text(analyzer).capitalize()}", ""]
        lines.append(_text(report.summary) if report else "It gave no report. The run's timeline says why.")
        lines += _findings(report.findings if report and report.metrics else ())
        if report and report.findings_left_out:
            lines += ["", f"And {report.findings_left_out} more, none of them more severe."]
    return "\n".join(lines)


def _read(gate: Gate, reports: Reports) -> _Reading:
    report = reports.get(gate.member or "")
    value = report.metrics.get(gate.metric.removeprefix("metrics.")) if report else None
    passed = value is not None and (gate.min is None or value >= gate.min) and (gate.max is None or value <= gate.max)
    needs = " and ".join(f"{sign} {bound:g}" for sign, bound in (("≥", gate.min), ("≤", gate.max)) if bound is not None)
    return _Reading(gate.name or gate.metric, needs, "not measured" if value is None else f"{value:g}", passed)


def _findings(findings: Sequence[Finding]) -> Iterator[str]:
    for severity, alike in groupby(findings, lambda each: each.severity):
        yield from ("", f"{severity.capitalize()}:", "")
        for each in alike:
            place = _text(each.place) if "`" in each.place else f"`{each.place}`"
            yield f"- {place} {_text(each.message)} ({_text(each.rule)})"


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
