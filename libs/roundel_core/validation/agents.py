"""The flaws in an agent or a skill."""

import fnmatch
from collections.abc import Iterator
from inspect import signature

from roundel_contracts.definitions import Agent, Skill
from roundel_contracts.problems import Flaw
from roundel_core.agent.routing import DEFAULT_ALIASES
from roundel_core.error_messages import unknown
from roundel_core.expressions import schemas
from roundel_core.validation.context import PLACEHOLDER, ValidationContext
from roundel_core.validation.scopes import StepScope, reference_flaws


def agent_flaws(agent: Agent, context: ValidationContext) -> Iterator[Flaw]:
    if isinstance(agent, Skill):
        yield from reference_flaws(agent.prompt, ("prompt",), StepScope())
        if agent.tools:
            yield Flaw.at(("tools",), "A skill has no tools. Make it an agent.")
    if agent.compensate:
        yield Flaw.at(("compensate",), "Only a team or a workflow takes this. Put it on the one around the agent.")
    if any(gate.member for gate in agent.gates):
        yield Flaw.at(("gates",), "An agent has no members. Leave `member` out.")
    tools = [name for name, spec in context.tools.items() if not (spec.is_action or spec.compensates)]
    for index, tool in enumerate(agent.tools):
        if (
            tool not in tools
            and tool not in ("*", PLACEHOLDER)
            and not fnmatch.filter(tools, tool if "*" in tool else "")
        ):
            yield Flaw.at(("tools", index), unknown("tool", tool, tools))
    if agent.model not in context.models and not (agent.model in DEFAULT_ALIASES and "default" in context.models):
        message = unknown("model", agent.model, context.models)
        yield Flaw.at(("model",), f"{message} List it in roundel.yaml, or set a provider's usual key variable.")
    agents = [name for name, each in context.definitions.items() if each.kind == "agent"]
    for index, name in enumerate(agent.agents):
        if name not in agents:
            yield Flaw.at(("agents", index), unknown("agent", name, agents))
    if agent.agents and not agent.has_tool("task"):
        yield Flaw.at(("agents",), "These are started with the tool `task`. Add it to `tools`.")
    if agent.output_schema is not None:
        yield from schemas.flaws_in(agent.output_schema, ("output_schema",))
    if agent.compression and agent.compression.method not in (methods := ["model", *context.compressors]):
        yield Flaw.at(("compression", "method"), unknown("method", agent.compression.method, methods))
    for name, settings in agent.reminders.items():
        if name not in context.reminders:
            yield Flaw.at(("reminders", name), unknown("reminder rule", name, context.reminders))
        elif isinstance(settings, dict):
            known = list(signature(context.reminders[name]).parameters)[1:]
            for key in sorted(settings.keys() - known):
                yield Flaw.at(("reminders", name, key), unknown("setting", key, known))
