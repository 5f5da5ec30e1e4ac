"""An agent's conversation: its model's calls, and the summaries, reminders and messages that go into it."""

import fnmatch

from roundel_contracts.base import Failure, Json
from roundel_contracts.conversation import UserMessage
from roundel_contracts.definitions import Agent, Skill
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.views import MessageStatus, MessageView
from roundel_core.agent import wording
from roundel_core.agent.conversation import Conversation, History, Preamble
from roundel_core.agent.mind import Mind
from roundel_core.agent.routing import LOST, TOO_LONG
from roundel_core.expressions.references import BadReference, fill
from roundel_core.run.evolve import calls, recalling, spending
from roundel_core.run.evolve.handlers import on
from roundel_core.run.state import Run, Step


def new_mind(run: Run, step: Step, agent: Agent, parent: Mind | None) -> Mind:
    """A sub-agent has no tool that its parent lacks, and none of its conversation."""
    agent = agent.model_copy(update={"tools": ("*",)}) if step.brief.all_tools else agent
    pinned = [name for name, spec in run.start.tools.items() if not spec.is_action]
    names = [name for each in agent.tools for name in (fnmatch.filter(pinned, each) if "*" in each else [each])]
    tools = {name: run.start.tools[name] for name in names if parent is None or name in parent.tools}
    if step.brief.reads_only:
        tools = {name: spec for name, spec in tools.items() if spec.effect == "read"}
    if "task" in tools and tools["task"].in_run:
        tools["task"] = wording.with_roster(tools["task"], run.roster(agent))
    system, task, flaw = _opening(run, step, agent)
    conversation = Conversation.begin(
        Preamble(system, tuple(tools.values())), History() if parent else run.history, task
    )
    model = parent.model if parent and agent.model == "inherit" else agent.model
    return Mind(agent, model, tools, conversation, flaw)


def _as_reviewed(run: Run, step: Step) -> Json:
    """Its input; or what a person put in the place of that, at a review before it."""
    input = step.input
    for asked in (run.reviews[id] for path in step.given if (id := run.steps[path].review)):
        input = asked.value if asked.decision == "modify" and asked.context.get("output") == input else input
    return input


def _opening(run: Run, step: Step, agent: Agent) -> tuple[str, UserMessage, Failure | None]:
    """The system prompt, the first message, and why there can be none. A skill's template is its message."""
    earlier = [
        wording.Earlier(it.key, it.passed_on, it.error, it.skipped) for it in map(run.steps.__getitem__, step.given)
    ]
    input, flaw = _as_reviewed(run, step), None
    if isinstance(agent, Skill) and "${" in agent.prompt:
        try:
            input = fill(agent.prompt, {"input": input})
        except BadReference as error:
            flaw = Failure(code="bad_reference", message=str(error))
        agent = agent.model_copy(update={"prompt": ""})
    if step.brief.shared and step.member and step.member.input is None and input is step.input:
        return wording.shared(input), wording.opening(wording.system(agent), earlier, step.brief.note), flaw
    return wording.system(agent), wording.opening(input, earlier, step.brief.note), flaw


def _mind(run: Run, event: Event) -> Mind:
    mind = run.steps[event.step].mind
    assert mind
    return mind


@on(e.ModelRequested)
def _model_requested(run: Run, event: Event, data: e.ModelRequested) -> None:
    step, mind = run.steps[event.step], _mind(run, event)
    mind.request, mind.request_seq, mind.settings = data, event.seq, data.settings or mind.settings
    mind.backed_off, mind.summary = False, None
    run.requests[event.seq] = step, None
    if step.accounts:
        spending.begin_call(step, event.seq, data.reserved)


def _close(run: Run, data: e.ModelOutcome) -> tuple[Step, Mind, e.ModelRequested]:
    step, _ = run.requests.pop(data.request_seq)
    assert step.mind and step.mind.request
    step.mind.request_seq = None
    if step.accounts:
        spending.end_call(step, data)
    return step, step.mind, step.mind.request


@on(e.ModelCompleted)
def _model_completed(run: Run, event: Event, data: e.ModelCompleted) -> None:
    step, mind, request = _close(run, data)
    mind.failures = []
    if request.rewrites and step.recalling:
        step.recalling.rewrites = wording.rewrites_in(data.message.text)[: request.rewrites]
        return
    if request.summary_bytes:
        mind.summary = data.message.text
        mind.summary_tries += 1
        return
    mind.iterations += 1
    mind.cached_tokens += data.usage.cached_tokens
    mind.overflows = mind.summary_tries = 0
    mind.compressed = mind.just_reminded = False
    mind.conversation.add(data.message)
    if data.usage.input_tokens and not data.usage.estimated:
        mind.conversation.count(data.model, data.usage.input_tokens + data.usage.output_tokens)
    step.calls = [calls.new_call(run, step, call.name, call.id, call.arguments) for call in data.message.tool_calls]


@on(e.ModelFailed)
def _model_failed(run: Run, event: Event, data: e.ModelFailed) -> None:
    step, mind, request = _close(run, data)
    if request.rewrites and step.recalling:  # The look-up can do without.
        step.recalling.rewrites = ()
        return
    mind.summary_tries += bool(request.summary_bytes) and data.error.code != LOST
    if data.error.code != TOO_LONG:
        mind.failures.append(data)
        return
    mind.ceilings[data.model], mind.overflow, mind.compressed = request.tokens, data.error, False
    mind.overflows += not request.summary_bytes


@on(e.ContextCompressed)
def _context_compressed(run: Run, event: Event, data: e.ContextCompressed) -> None:
    mind = _mind(run, event)
    mind.conversation.compress(data)
    mind.compressions += 1
    mind.failures = [] if mind.summary_tries else mind.failures
    mind.compressed, mind.summary, mind.summary_tries = True, None, 0


@on(e.ReminderIssued)
def _reminder_issued(run: Run, event: Event, data: e.ReminderIssued) -> None:
    mind = _mind(run, event)
    mind.conversation.add(wording.reminder(data))
    mind.reminded[data.rule] = data.key
    mind.just_reminded = True
    mind.mismatches += data.rule == "output_schema"


@on(e.MessageReceived)
def _message_received(run: Run, event: Event, data: e.MessageReceived) -> None:
    view = MessageView(**dict(data), step=event.step or None, sent_by=event.actor, at=event.time)
    run.messages[data.id] = run.pending[data.id] = view


_STATUS: dict[str, MessageStatus] = {
    "message.delivered": "delivered",
    "message.refused": "refused",
    "message.withdrawn": "withdrawn",
}


@on(e.MessageDelivered, e.MessageRefused, e.MessageWithdrawn)
def _message_settled(run: Run, event: Event, data: e.MessageEvent) -> None:
    message = run.pending.pop(data.id)
    run.messages[data.id] = message.model_copy(
        update={"status": _STATUS[data.TYPE], "step": event.step or None, **dict(data)}
    )
    if isinstance(data, e.MessageDelivered):
        mind = _mind(run, event)
        mind.conversation.add(wording.opening(message.content, ()))
        mind.compressed = False
        recalling.look_for(run.steps[event.step], message.content)
