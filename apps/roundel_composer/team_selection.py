"""Picks templates and analyzers for what a task needs, and makes a team of them under a strategy."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from roundel_composer.task_analysis import TaskAnalysis
from roundel_composer.templates import NO_MODEL, TemplateSet
from roundel_composer.vocabulary import ANALYZERS, MEASURED_AS
from roundel_contracts.base import Json
from roundel_contracts.problems import Refused
from roundel_contracts.recommendations import Domain

_SUMMARIZING = ("synthesis", "reporting")
_RUN_TESTS = frozenset({"coverage_analysis", "test_validation"})
_GET_A_MODEL = "Name a `default` model in roundel.yaml, or set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY."


@dataclass(frozen=True)
class TeamSelection:
    """The members that were picked for a task."""

    agents: tuple[str, ...]
    analyzers: tuple[str, ...]
    """The analyzers, each named by the capability that it measures for."""
    summarizer: str | None = None
    """The template that combines several agents' answers into one."""
    partner: str | None = None
    """The template that joins a single agent under a strategy that needs two."""
    in_order: bool = False
    """True if some agents change files, so that each must see the work of those before it."""

    @property
    def strategies(self) -> tuple[str, ...]:
        """The strategies that suit these members, the default first."""
        if not self.agents:
            return ("parallel", "sequential")
        several = len(self.agents) > 1
        paired = ("refinement", "delegation_chain") if several or self.partner else ()
        if self.in_order:
            return ("sequential", *paired)
        usual = ("two_phase", "sequential") if several else ("sequential", *(["two_phase"] if self.analyzers else []))
        return (*usual, "parallel", *paired, *(["debate"] if paired else []), *(["teaching"] if self.partner else []))

    def team(self, strategy: str, domain: Domain) -> dict[str, Json]:
        """Build the team's definition. The task is only its input, so no word of the task is read as a reference."""
        agents, summarizer = (
            [{"agent": name} for name in self.agents],
            [{"agent": self.summarizer}] if self.summarizer else [],
        )
        tools = [self._analyzer_member(each) for each in self.analyzers]
        partner = [{"agent": self.partner}] if self.partner else []
        keys: dict[str, Json]
        if not agents:
            keys = {"members": tools}
        elif strategy in ("sequential", "two_phase"):
            keys = {"members": [*tools, *agents, *summarizer]}
            keys |= {"gather": len(tools)} if strategy == "two_phase" and tools else {}
        elif strategy == "parallel":
            keys = {"members": agents}
        elif strategy == "debate":
            keys = {"members": [*agents, *partner], **({"roles": {"synthesizer": summarizer[0]}} if summarizer else {})}
        else:
            keys = {"members": [*agents, *partner] if strategy == "refinement" else [*(partner or summarizer), *agents]}
        description = f"Composed for {domain.replace('_', ' ')} tasks."
        return {"kind": "team", "name": f"{domain}_team", "description": description, "strategy": strategy, **keys}

    def _analyzer_member(self, capability: str) -> dict[str, Json]:
        """Build an analyzer's member. Without agents its gates are required; with them, only passing tests are."""
        tool, gates = ANALYZERS[capability]
        required = not self.agents or capability == "test_validation"
        bounds = [it.model_copy(update={"required": required}).model_dump(exclude_defaults=True) for it in gates]
        return {"tool": tool, "args": {"path": "${input.path}"}, "gates": bounds}


def select_team(analysis: TaskAnalysis, available: TemplateSet) -> tuple[TeamSelection, TaskAnalysis]:
    """Pick the members, and lower the confidence for what is missing here. Refuses a task that nothing here can do."""
    usable = available.usable

    def first_template_for(capabilities: Iterable[str]) -> str | None:
        return next((it.name for each in capabilities for it in usable.values() if each in it.capabilities), None)

    needed = [each for each in analysis.capabilities if each not in _SUMMARIZING] or list(analysis.capabilities)
    agents = analysis.templates or tuple(dict.fromkeys(filter(None, (first_template_for([each]) for each in needed))))
    in_order = any(each in MEASURED_AS for each in needed) or any(_writes(name, available) for name in agents)
    wanted = [MEASURED_AS.get(each, each) for each in needed if not (in_order and each == "test_validation")]
    tools = available.context.tools.keys() - available.context.denied
    analyzers = tuple(each for each in dict.fromkeys(wanted) if each in ANALYZERS and ANALYZERS[each][0] in tools)
    if analysis.folder and not _RUN_TESTS.isdisjoint(analyzers) and (whole := _repository_of(analysis.folder)):
        why = f"Tests cannot run in {analysis.folder} alone, so the analyzers measure all of {whole!r}."
        analysis = replace(_with_low_confidence(analysis, why), folder=whole)
    if not agents:
        return TeamSelection((), analyzers), _without_agents(analysis, needed, analyzers, available)
    summarizer = first_template_for(
        ["reporting"] if "reporting" in analysis.capabilities else ["synthesis"] * (len(agents) > 1)
    )
    partner = first_template_for(["general"]) if len(agents) == 1 else None
    selection = TeamSelection(
        agents, analyzers, None if analysis.templates or summarizer in agents else summarizer, partner, in_order
    )
    if lacking := [] if analysis.templates else [each for each in needed if not first_template_for([each])]:
        analysis = _with_low_confidence(analysis, f"No template that can run here has {', '.join(lacking)}.")
    return selection, analysis


def _repository_of(folder: str) -> str | None:
    """Return the repository above `folder` if that is part of its source or tests, which need each other."""
    parts = folder.split("/")
    nth = next((nth for nth, part in enumerate(parts) if part.lower() in ("src", "tests", "test")), None)
    return None if nth is None else "/".join(parts[:nth]) or "."


def _writes(template: str, available: TemplateSet) -> bool:
    agent = available.templates[template].definition
    return any(agent.has_tool(name) and tool.effect == "write" for name, tool in available.context.tools.items())


def _without_agents(
    analysis: TaskAnalysis, needed: list[str], analyzers: tuple[str, ...], available: TemplateSet
) -> TaskAnalysis:
    problems = (it.problem for it in available.templates.values() if not set(needed).isdisjoint(it.capabilities))
    why = NO_MODEL if not available.context.models else f"Its templates cannot run: {next(problems, '')}"
    if not analyzers:
        detail = f"This task needs a model, since no analyzer can do it. {why} {_GET_A_MODEL}"
        raise Refused(422, "model_needed", detail)
    if undone := [each.replace("_", " ") for each in needed if each not in ANALYZERS]:
        return _with_low_confidence(
            analysis, f"{why} This team only measures: {' and '.join(undone)} needs a model. {_GET_A_MODEL}"
        )
    if denied := [ANALYZERS[each][0] for each in needed if each not in analyzers]:
        return _with_low_confidence(analysis, f"It goes without {', '.join(denied)}, which is denied or not installed.")
    if analysis.unmeasured:
        return _with_low_confidence(
            analysis, f"{why} No analyzer looks at {analysis.unmeasured!r}, so a pass says nothing of it."
        )
    return replace(analysis, reasons=(*analysis.reasons, f"{why} Analyzers do the work, and their gates decide."))


def _with_low_confidence(analysis: TaskAnalysis, why: str) -> TaskAnalysis:
    return replace(analysis, confidence=min(analysis.confidence, 0.5), reasons=(*analysis.reasons, why))
