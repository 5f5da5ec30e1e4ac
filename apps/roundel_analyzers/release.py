"""Derives a release's verdict from the analyzers' reports, and renders both as Markdown."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, groupby, zip_longest
from typing import NamedTuple, TypeAlias

from roundel_analyzers.reports import SEVERITIES, Finding, ReceivedReport, ReleaseVerdict, counted
from roundel_contracts.gates import Gate

Reports: TypeAlias = Mapping[str, ReceivedReport | None]

_WORST = 15
_UNMEASURED = "not measured"
_MARKUP = re.compile(r"[\\`*\[\]<>|&~]|(?<![^\W_])_|_(?![^\W_])")
_MARKUP_THAT_LOADS = re.compile(r"<(?=[A-Za-z/!?])|(?<=!)(?=\[)")


class _GateResult(NamedTuple):
    name: str
    needs: str
    found: str
    passed: bool


def judge(reports: Reports, gates: Sequence[Gate]) -> ReleaseVerdict:
    """Derive the verdict from the gates alone, with no model, so that no text in the repository can sway it."""
    results = [_evaluate(gate, reports) for gate in gates]
    passed = sum(each.passed for each in results)
    not_run = [name for name, report in reports.items() if report is None or not report.metrics]
    failed = len(gates) - passed + len(set(not_run) - {gate.member for gate in gates})
    reason = f"{passed} of {counted(len(gates), 'gate')} passed.{_common_failure(reports) or _misses(results, not_run)}"
    interleaved = chain.from_iterable(zip_longest(*(report.findings for report in reports.values() if report)))
    findings = sorted(dict.fromkeys(filter(None, interleaved)), key=lambda each: SEVERITIES.index(each.severity))
    worst = tuple(f"{each.place} {each.severity} {each.rule}: {each.message}" for each in findings[:_WORST])
    return ReleaseVerdict(verdict="fail" if failed else "pass", failed_checks=failed, reason=reason, worst=worst)


def markdown(name: str, verdict: ReleaseVerdict, reports: Reports, gates: Sequence[Gate], summary: str | None) -> str:
    lines = [f"# Release review of {_escaped(name)}", "", f"**Verdict: {verdict.verdict}.** {_escaped(verdict.reason)}"]
    if _common_failure(reports):
        return "\n".join(lines)
    lines += ["", "| Gate | Needs | Found | Result |", "|---|---|---|---|"]
    for it in (_evaluate(gate, reports) for gate in gates):
        lines.append(f"| {_escaped(it.name)} | {it.needs} | {it.found} | {'passed' if it.passed else '**missed**'} |")
    if summary is None:
        lines += ["", "The agents gave no summary. The run's timeline says why."]
    elif summary:
        lines += ["", "## Priorities", "", "A model wrote this section. It has no bearing on the verdict.", ""]
        lines.append(_MARKUP_THAT_LOADS.sub(r"\g<0> ", summary.strip()))
    failing = {gate.member for gate in gates if not _evaluate(gate, reports).passed}
    for analyzer, report in sorted(reports.items(), key=lambda each: each[0] not in failing):
        lines += ["", f"## {_escaped(analyzer).capitalize()}", ""]
        lines.append(_escaped(report.summary) if report else "It gave no report. The run's timeline says why.")
        lines += _findings(report.findings if report and report.metrics else ())
        if report and report.findings_left_out:
            lines += ["", f"And {report.findings_left_out} more, none of them more severe."]
    return "\n".join(lines)


def _common_failure(reports: Reports) -> str:
    """Return the reason why no analyzer could run, if it was the same for all."""
    said = {report.summary if report and not report.metrics else None for report in reports.values()}
    return f" {why}" if len(said) == 1 and (why := said.pop()) else ""


def _misses(results: Sequence[_GateResult], not_run: Sequence[str]) -> str:
    missed = [each for each in results if not each.passed]
    lists = {
        "Missed": "; ".join(f"{it.name} ({it.found}, needs {it.needs})" for it in missed if it.found != _UNMEASURED),
        "Not measured": ", ".join(each.name for each in missed if each.found == _UNMEASURED),
        "Could not run": ", ".join(not_run),
    }
    return "".join(f" {label}: {listed}." for label, listed in lists.items() if listed)


def _evaluate(gate: Gate, reports: Reports) -> _GateResult:
    report = reports.get(gate.member or "")
    value = report.metrics.get(gate.metric.removeprefix("metrics.")) if report else None
    passed = value is not None and (gate.min is None or value >= gate.min) and (gate.max is None or value <= gate.max)
    needs = " and ".join(f"{sign} {bound:g}" for sign, bound in (("≥", gate.min), ("≤", gate.max)) if bound is not None)
    return _GateResult(gate.name or gate.metric, needs, _UNMEASURED if value is None else f"{value:g}", passed)


def _findings(findings: Sequence[Finding]) -> Iterator[str]:
    for severity, alike in groupby(findings, lambda each: each.severity):
        yield from ("", f"{severity.capitalize()}:", "")
        for each in alike:
            place = _escaped(each.place) if "`" in each.place else f"`{each.place}`"
            yield f"- {'' if each.place == '.' else f'{place} '}{_with_code(each.message)} ({_escaped(each.rule)})"


def _with_code(text: str) -> str:
    """Escape a message for Markdown, but keep text between single backticks as code."""
    parts = text.split("`")
    if len(parts) % 2 == 0 or not all(part.strip() for part in parts[1:-1]):
        return _escaped(text)
    return "`".join(part if nth % 2 else _MARKUP.sub(r"\\\g<0>", part) for nth, part in enumerate(parts))


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
