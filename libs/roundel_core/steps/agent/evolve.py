"""Applies an agent's events: model calls, summaries and reminders."""

import fnmatch

from roundel_contracts.base import Failure, Json
from roundel_contracts.conversation import UserMessage
from roundel_contracts.definitions import Agent, Skill
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_core.agent import output_limits, prompts
from roundel_core.agent.conversation import Conversation, History, Preamble, history_before
from roundel_core.agent.routing import LOST, REFUSED, TOO_LONG
from roundel_core.agent.state import AgentState
from roundel_core.expressions.references import BadReference, fill
from roundel_core.kernel.run import RunState, Step, on
from roundel_core.steps import budgets, calls, durable_model
from roundel_core.strategies.team import JUDGE


def new_state(run: RunState, step: Step, definition: Agent) -> AgentState:
    """Build an agent's state. A sub-agent gets no tool that its parent lacks, and none of its conversation."""
    parent = run.steps[step.parent].agent if step.parent else None
    definition = definition.model_copy(update={"tools": ("*",)}) if step.directives.all_tools else definition
    pinned = [name for name, spec in run.start.tools.items() if not spec.is_action]
    names = [name for each in definition.tools for name in (fnmatch.filter(pinned, each) if "*" in each else [each])]
    tools = {name: run.start.tools[name] for name in names if parent is None or name in parent.tools}
    if step.directives.reads_only:
        tools = {name: spec for name, spec in tools.items() if spec.effect == "read"}
    if "task" in tools and tools["task"].in_run:
        tools["task"] = prompts.with_roster(tools["task"], sub_agents_of(run, definition))
    system, task, flaw = _opening(run, step, definition)
    history = History() if parent else history_before(run.start, run.history, tools)
    conversation = Conversation.begin(Preamble(system, tuple(tools.values())), history, task)
    model = parent.model if parent and definition.model == "inherit" else definition.model
    return AgentState(definition, model, tools, conversation, flaw, parent.depth + 1 if parent else 0)


def redefine(run: RunState, step: Step, definition: Agent) -> None:
    """Put an agent under a fork's definition of it, keeping its conversation."""
    if agent := step.agent:
        fresh = new_state(run, step, definition)
        agent.failures = agent.failures if agent.model == fresh.model else []
        agent.definition, agent.model, agent.tools = fresh.definition, fresh.model, fresh.tools
        agent.conversation.set_preamble(fresh.conversation.preamble)


def sub_agents_of(run: RunState, agent: Agent) -> list[Agent]:
    """The agents that an agent may give a task to."""
    pinned = [each for each in run.start.definitions.values() if isinstance(each, Agent) and each.kind == "agent"]
    return [each for each in pinned if each.name in agent.agents or not (agent.agents or each.name == JUDGE.name)]


def _as_reviewed(run: RunState, step: Step, input: Json) -> Json:
    """Return an agent's input, or the edit that replaced it at a preceding review."""
    for asked in (
        run.reviews[id] for path in step.given if (id := run.steps[path].kind == "review" and run.steps[path].review)
    ):
        input = asked.value if asked.decision == "modify" and asked.context.get("output") == input else input
    return input


def _opening(run: RunState, step: Step, agent: Agent) -> tuple[str, UserMessage, Failure | None]:
    """Return the system prompt, the first message, and any error in building it. A skill's template is its message."""
    earlier = [
        prompts.EarlierOutcome(it.key, it.passed_on, it.error, it.skipped)
        for it in map(run.steps.__getitem__, step.given)
    ]
    input, flaw = _as_reviewed(run, step, own := step.input), None
    if isinstance(agent, Skill) and "${" in agent.prompt:
        try:
            input = fill(agent.prompt, {"input": input})
        except BadReference as error:
            flaw = Failure(code="bad_reference", message=str(error))
        agent = agent.model_copy(update={"prompt": ""})
    note, attach = step.directives.note, prompts.attaches(run.start)
    if step.directives.shared and step.member and step.member.spec.input is None and input is own:
        system, attachments = prompts.shared(input, attach=attach)
        return system, prompts.opening(prompts.system(agent), earlier, note, attachments, attach=attach), flaw
    return prompts.system(agent), prompts.opening(input, earlier, note, attach=attach), flaw


def _state(run: RunState, event: Event) -> AgentState:
    agent = run.steps[event.step].agent
    assert agent
    return agent


@on(e.ModelRequested)
def _model_requested(run: RunState, event: Event, data: e.ModelRequested) -> None:
    if (step := run.steps[event.step]).model_call:
        durable_model.requested(run, step, event.seq, data)
        return
    agent = _state(run, event)
    agent.request, agent.settings = data, data.settings or agent.settings
    agent.backed_off, agent.summary = False, None
    run.open_effect(event.seq, "model", step)
    if step.accounts:
        budgets.begin_call(step, event.seq, data.reserved)


def _close(run: RunState, data: e.ModelOutcome) -> tuple[Step, AgentState, e.ModelRequested]:
    step = run.effects[data.request_seq].step
    run.close_effect(data.request_seq)
    assert step.agent and step.agent.request
    if step.accounts:
        budgets.end_call(step, data)
    return step, step.agent, step.agent.request


@on(e.ModelCompleted)
def _model_completed(run: RunState, event: Event, data: e.ModelCompleted) -> None:
    if run.steps[event.step].model_call:
        durable_model.answered(run, data)
        return
    step, agent, request = _close(run, data)
    agent.failures = []
    if request.rewrites and step.lookup:
        step.lookup.rewrites = prompts.rewrites_in(data.message.text)[: request.rewrites]
        return
    if request.summary_bytes:
        agent.summary = data.message.text
        agent.summary_tries += 1
        return
    agent.iterations += 1
    agent.cached_tokens += data.usage.cached_tokens
    agent.overflows = agent.summary_tries = 0
    agent.compressed = agent.just_reminded = False
    agent.conversation.add(data.message)
    if data.usage.input_tokens and not data.usage.estimated:
        agent.conversation.count(data.model, data.usage.input_tokens + data.usage.output_tokens)
    step.calls = [calls.new_call(run, step, call.name, call.id, call.arguments) for call in data.message.tool_calls]


@on(e.ModelFailed)
def _model_failed(run: RunState, event: Event, data: e.ModelFailed) -> None:
    if run.steps[event.step].model_call:
        durable_model.answered(run, data)
        return
    step, agent, request = _close(run, data)
    if request.rewrites and step.lookup:  # The look-up can do without, once a safe limit has been tried.
        step.lookup.rewrites = None if data.error.code == REFUSED and output_limits.was_high(agent) else ()
        return
    agent.summary_tries += bool(request.summary_bytes) and data.error.code != LOST
    if data.error.code != TOO_LONG:
        agent.failures.append(data)
        return
    # If the model refused a higher limit on its answer before, the prompt was to blame for that too.
    agent.failures = [each for each in agent.failures if (each.model, each.error.code) != (data.model, REFUSED)]
    agent.ceilings[data.model], agent.overflow, agent.compressed = request.tokens, data.error, False
    agent.overflows += not request.summary_bytes


@on(e.ContextCompressed)
def _context_compressed(run: RunState, event: Event, data: e.ContextCompressed) -> None:
    agent = _state(run, event)
    agent.conversation.compress(data)
    agent.compressions += 1
    agent.failures = [] if agent.summary_tries else agent.failures
    agent.compressed, agent.summary, agent.summary_tries = True, None, 0


@on(e.ReminderIssued)
def _reminder_issued(run: RunState, event: Event, data: e.ReminderIssued) -> None:
    agent = _state(run, event)
    agent.conversation.inject(prompts.reminder(data), "reminder")
    agent.reminded[data.rule] = data.key
    agent.just_reminded = True
    agent.mismatches += data.rule == "output_schema"
