"""Picks templates and analyzers for what a task needs, and makes a team of them under a strategy."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from roundel_composer.task_analysis import TaskAnalysis
from roundel_composer.templates import NO_MODEL, TemplateSet
from roundel_composer.vocabulary import ANALYZERS, MEASURED_AS
from roundel_contracts.base import Json
from roundel_contracts.problems import Refused
from roundel_contracts.recommendations import Domain

_CLOSING = ("synthesis", "reporting")
_RUN_TESTS = frozenset({"coverage_analysis", "test_validation"})
_GET_A_MODEL = "Name a `default` model in roundel.yaml, or set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY."


@dataclass(frozen=True)
class TeamSelection:
    """The members that were picked for a task."""

    agents: tuple[str, ...]
    analyzers: tuple[str, ...]
    """As the capabilities that they measure for."""
    closer: str | None = None
    """Makes one answer of several."""
    second: str | None = None
    """Joins a lone agent where the strategy takes two."""
    in_order: bool = False
    """Some change files, so each must see the work of those before it."""

    @property
    def strategies(self) -> tuple[str, ...]:
        """Those that it can be seated under, the usual one first."""
        if not self.agents:
            return ("parallel", "sequential")
        several = len(self.agents) > 1
        paired = ("refinement", "delegation_chain") if several or self.second else ()
        if self.in_order:
            return ("sequential", *paired)
        usual = ("two_phase", "sequential") if several else ("sequential", *(["two_phase"] if self.analyzers else []))
        return (*usual, "parallel", *paired, *(["debate"] if paired else []), *(["teaching"] if self.second else []))

    def team(self, strategy: str, domain: Domain) -> dict[str, Json]:
        """It holds no word of the task, which is its input. So the task is never read as a reference."""
        agents, closer = [{"agent": name} for name in self.agents], [{"agent": self.closer}] if self.closer else []
        tools = [self._measuring(each) for each in self.analyzers]
        second = [{"agent": self.second}] if self.second else []
        keys: dict[str, Json]
        if not agents:
            keys = {"members": tools}
        elif strategy in ("sequential", "two_phase"):
            keys = {"members": [*tools, *agents, *closer]}
            keys |= {"gather": len(tools)} if strategy == "two_phase" and tools else {}
        elif strategy == "parallel":
            keys = {"members": agents}
        elif strategy == "debate":
            keys = {"members": [*agents, *second], **({"roles": {"synthesizer": closer[0]}} if closer else {})}
        else:
            keys = {"members": [*agents, *second] if strategy == "refinement" else [*(second or closer), *agents]}
        description = f"Composed for {domain.replace('_', ' ')} tasks."
        return {"kind": "team", "name": f"{domain}_team", "description": description, "strategy": strategy, **keys}

    def _measuring(self, capability: str) -> dict[str, Json]:
        """Alone, an analyzer gives the verdict. Before agents it gives material, and only failing tests stop it."""
        tool, gates = ANALYZERS[capability]
        required = not self.agents or capability == "test_validation"
        bounds = [it.model_copy(update={"required": required}).model_dump(exclude_defaults=True) for it in gates]
        return {"tool": tool, "args": {"path": "${input.path}"}, "gates": bounds}


def select_team(reading: TaskAnalysis, stock: TemplateSet) -> tuple[TeamSelection, TaskAnalysis]:
    """With the reading as it stands once what is lacking here is known. Refuses a task that nothing here can do."""
    usable = stock.usable

    def able(capabilities: Iterable[str]) -> str | None:
        return next((it.name for each in capabilities for it in usable.values() if each in it.capabilities), None)

    needed = [each for each in reading.capabilities if each not in _CLOSING] or list(reading.capabilities)
    agents = reading.templates or tuple(dict.fromkeys(filter(None, (able([each]) for each in needed))))
    in_order = any(each in MEASURED_AS for each in needed) or any(_writes(name, stock) for name in agents)
    wanted = [MEASURED_AS.get(each, each) for each in needed if not (in_order and each == "test_validation")]
    tools = stock.around.tools.keys() - stock.around.denied
    analyzers = tuple(each for each in dict.fromkeys(wanted) if each in ANALYZERS and ANALYZERS[each][0] in tools)
    if reading.folder and not _RUN_TESTS.isdisjoint(analyzers) and (whole := _repository_of(reading.folder)):
        why = f"Tests cannot run in {reading.folder} alone, so the analyzers measure all of {whole!r}."
        reading = replace(_doubted(reading, why), folder=whole)
    if not agents:
        return TeamSelection((), analyzers), _without_agents(reading, needed, analyzers, stock)
    closer = able(["reporting"] if "reporting" in reading.capabilities else ["synthesis"] * (len(agents) > 1))
    second = able(["general"]) if len(agents) == 1 else None
    cast = TeamSelection(agents, analyzers, None if reading.templates or closer in agents else closer, second, in_order)
    if lacking := [] if reading.templates else [each for each in needed if not able([each])]:
        reading = _doubted(reading, f"No template that can run here has {', '.join(lacking)}.")
    return cast, reading


def _repository_of(folder: str) -> str | None:
    """If it is a part of the source or of the tests, which need each other."""
    parts = folder.split("/")
    nth = next((nth for nth, part in enumerate(parts) if part.lower() in ("src", "tests", "test")), None)
    return None if nth is None else "/".join(parts[:nth]) or "."


def _writes(template: str, stock: TemplateSet) -> bool:
    agent = stock.templates[template].definition
    return any(agent.has_tool(name) and tool.effect == "write" for name, tool in stock.around.tools.items())


def _without_agents(
    reading: TaskAnalysis, needed: list[str], analyzers: tuple[str, ...], stock: TemplateSet
) -> TaskAnalysis:
    problems = (it.problem for it in stock.templates.values() if not set(needed).isdisjoint(it.capabilities))
    why = NO_MODEL if not stock.around.models else f"Its templates cannot run: {next(problems, '')}"
    if not analyzers:
        detail = f"This task needs a model, since no analyzer can do it. {why} {_GET_A_MODEL}"
        raise Refused(422, "model_needed", detail)
    if undone := [each.replace("_", " ") for each in needed if each not in ANALYZERS]:
        return _doubted(reading, f"{why} This team only measures: {' and '.join(undone)} needs a model. {_GET_A_MODEL}")
    if denied := [ANALYZERS[each][0] for each in needed if each not in analyzers]:
        return _doubted(reading, f"It goes without {', '.join(denied)}, which is denied or not installed.")
    if reading.unmeasured:
        return _doubted(reading, f"{why} No analyzer looks at {reading.unmeasured!r}, so a pass says nothing of it.")
    return replace(reading, reasons=(*reading.reasons, f"{why} Analyzers do the work, and their gates decide."))


def _doubted(reading: TaskAnalysis, why: str) -> TaskAnalysis:
    return replace(reading, confidence=min(reading.confidence, 0.5), reasons=(*reading.reasons, why))
