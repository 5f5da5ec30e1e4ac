"""Turns a task's analysis into a proposal: a strategy chosen by past results, and estimates of time and cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from roundel_composer.outcomes import named_by, signature_of
from roundel_composer.strategy_scores import MIN_EVIDENCE, OutcomeCounts, advantage, ranked, score_of
from roundel_composer.task_analysis import TaskAnalysis, folder_in
from roundel_composer.team_selection import select_team
from roundel_composer.templates import TemplateSet
from roundel_contracts.base import Json
from roundel_contracts.definitions import Agent, Team
from roundel_contracts.plans import Estimate, NewPlan, Proposal
from roundel_contracts.recommendations import Domain, Priority, Signature
from roundel_core.agent.routing import Model, named
from roundel_core.members import member_entries, walk_members

_AGENT_SECONDS, _TOOL_SECONDS = 45, 10
_TOKENS_READ, _TOKENS_WRITTEN = 30_000, 2_000
"""Rough figures for one member, used until there are finished runs to estimate from."""

_EDITED = "A person changed the team. The confidence and the other reasons are for the one that was composed."
_WHY = {
    "sequential": "each member builds on those before it",
    "parallel": "no member needs another's result",
    "two_phase": "the findings are gathered at once, and then reasoned over",
    "debate": "the task weighs one choice against another",
}


@dataclass(frozen=True)
class Proposer:
    """Builds a plan's proposal from the available templates and the learner's counts."""

    available: TemplateSet
    counts: Sequence[OutcomeCounts]
    models: Mapping[str, Model]
    priority: Priority

    def propose(self, new: NewPlan, analysis: TaskAnalysis, composer_run: str | None = None) -> Proposal:
        named_folder = None if new.path else folder_in(new.task)
        selection, analysis = select_team(replace(analysis, folder=named_folder), self.available)
        domain, by_model = analysis.domain, bool(analysis.templates)
        usual = analysis.strategy if analysis.strategy in selection.strategies else selection.strategies[0]
        assert usual
        signature = self._signature(Team.model_validate(selection.team(usual, domain)), domain)
        scores = ranked(self.counts, signature, (usual, *selection.strategies))
        own = next(each for each in scores if each.strategy == usual)
        strategy, why = usual, [] if by_model else [f"The strategy is {usual}, since {_WHY[usual]}."]
        for other in scores:
            if other.strategy in selection.strategies and (better := advantage(other, own)):
                records = f"{other.record(domain)}, and {own.record(domain)}"
                strategy, why = other.strategy, [f"The strategy is {other.strategy}, which {better}: {records}."]
                break
        document = selection.team(strategy, domain)
        return Proposal(
            complexity=analysis.complexity,
            domain=domain,
            capabilities=analysis.capabilities,
            confidence=analysis.confidence,
            reasons=(*analysis.reasons, *why),
            recommendations=tuple(each.recommendation(domain) for each in scores[:3]),
            input={"task": new.task, "path": new.path or analysis.folder or "."},
            composed_by="model" if by_model else "rules",
            composer_run=composer_run,
            definition=document,
            **self._team_fields(Team.model_validate(document), domain),
        )

    def revise(self, proposal: Proposal, team: Team) -> Proposal:
        document = {"kind": team.kind, **team.model_dump(mode="json", exclude_defaults=True)}
        reasons = tuple(dict.fromkeys((_EDITED, *proposal.reasons)))
        described = self._team_fields(team, proposal.domain)
        return proposal.model_copy(update={"definition": document, "reasons": reasons, **described})

    def _team_fields(self, team: Team, domain: Domain) -> dict[str, Json]:
        known, gates = self.available.context.definitions, list(team.gates)
        for _, id, member in member_entries(team):
            inherited = known[member.definition].gates if member.definition else ()
            gates += [gate.model_copy(update={"member": id}) for gate in (*inherited, *member.gates)]
        return {
            "strategy": team.strategy,
            "templates": tuple(
                dict.fromkeys(it.name for it in named_by(team, known) if it.name in self.available.templates)
            ),
            "gates": tuple(gates),
            "estimate": self._estimate(team, domain),
        }

    def _signature(self, team: Team, domain: Domain) -> Signature:
        return signature_of(team, self.available.context.definitions, domain, self.priority)

    def _estimate(self, team: Team, domain: Domain) -> Estimate:
        agents = [each for each in named_by(team, self.available.context.definitions) if isinstance(each, Agent)]
        costs = [cost for each in agents if (cost := self._cost(each)) is not None]
        priced = len(costs) == len(agents)
        past = score_of(team.strategy, self.counts, self._signature(team, domain)).recommendation(domain)
        if past.seconds is not None and past.evidence >= MIN_EVIDENCE:
            return Estimate(seconds=past.seconds, cost_usd=past.cost_usd if priced else None, basis="history")
        tools = sum(bool(member.called) for _, member in walk_members(team))
        rounds = 2 if team.strategy == "debate" else 1
        if team.strategy == "parallel":
            seconds = _AGENT_SECONDS if agents else _TOOL_SECONDS
        elif team.strategy == "debate":
            seconds = (rounds + 1) * _AGENT_SECONDS
        else:
            seconds = len(agents) * _AGENT_SECONDS + (min(tools, 1) if team.gather else tools) * _TOOL_SECONDS
        return Estimate(seconds=seconds, cost_usd=round(rounds * sum(costs), 6) if priced else None, basis="guess")

    def _cost(self, agent: Agent) -> float | None:
        price = next((model.card.price for model in named(agent.model, self.models)), None)
        return (_TOKENS_READ * price.input + _TOKENS_WRITTEN * price.output) / 1e6 if price else None
