"""Messages that people send to a run. Each is delivered once, withdrawn or visibly refused."""

from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.problems import Flaw, Refused
from roundel_contracts.views import MessageStatus, MessageView
from roundel_core.agent import prompts
from roundel_core.effects import lookup
from roundel_core.error_messages import invalid, not_found, unknown
from roundel_core.kernel import inputs
from roundel_core.kernel.run import Next, RunState, Step, on

MAX_PENDING = 100


def receive(run: RunState, input: inputs.Steer) -> list[Event]:
    """Record a steering message. Raises `Refused` if no agent could ever read it."""
    message, target = input.message, run.steps.get(input.message.step or run.start.target)
    if input.id in run.messages:
        return []
    if run.ended or run.halting:
        raise Refused(409, "run_ended", "The run has ended, or is ending. Start another.")
    if target and target.ended:
        raise Refused(409, "step_ended", f"The step {target.path} has ended. Name another, or none.")
    if message.step and not f"{message.step}/".startswith(f"{run.start.target}/"):
        raise invalid("invalid_request", [Flaw.at(("step",), unknown("step", message.step, run.steps))])
    if len(run.undelivered) >= MAX_PENDING:
        raise Refused(429, "too_many_messages", f"{MAX_PENDING} messages wait for this run. Try again shortly.")
    received = e.MessageReceived(
        id=input.id, content=message.content, priority=message.priority, cancellable=message.cancellable
    )
    return [Event(received, message.step or "", input.by)]


def withdraw(run: RunState, input: inputs.Withdraw) -> list[Event]:
    message = run.messages.get(input.id)
    if message is None:
        raise not_found("message", input.id)
    if message.status == "withdrawn":
        return []
    if message.status != "pending":
        raise Refused(409, f"message_{message.status}", f"The message is already {message.status}.")
    if not message.cancellable:
        raise Refused(409, "message_not_cancellable", "The message was sent as one that cannot be withdrawn.")
    return [Event(e.MessageWithdrawn(id=message.id), message.step or "", input.by)]


def deliveries(run: RunState, step: Step) -> Next:
    """Deliver an agent's pending messages, by priority and then in order of arrival."""
    mine = [message for message in run.undelivered.values() if _is_for(message, step)]
    return [e.MessageDelivered(id=message.id) for message in sorted(mine, key=lambda each: -each.priority)]


def refusals(run: RunState, path: str) -> list[Event]:
    """Refuse the pending messages for a step that has ended, or for any step inside it."""
    inside = f"{path}/"
    return [
        Event(
            e.MessageRefused(id=message.id, reason=f"{path} ended before an agent could read it."), message.step or ""
        )
        for message in run.undelivered.values()
        if f"{message.step or run.start.target}/".startswith(inside)
    ]


def _is_for(message: MessageView, step: Step) -> bool:
    if step.depth:
        return message.step == step.path
    return message.step is None or f"{step.path}/".startswith(f"{message.step}/")


@on(e.MessageReceived)
def _message_received(run: RunState, event: Event, data: e.MessageReceived) -> None:
    view = MessageView(**dict(data), step=event.step or None, sent_by=event.actor, at=event.time)
    run.messages[data.id] = run.undelivered[data.id] = view


_STATUS: dict[str, MessageStatus] = {
    "message.delivered": "delivered",
    "message.refused": "refused",
    "message.withdrawn": "withdrawn",
}


@on(e.MessageDelivered, e.MessageRefused, e.MessageWithdrawn)
def _message_settled(run: RunState, event: Event, data: e.MessageEvent) -> None:
    message = run.undelivered.pop(data.id)
    run.messages[data.id] = message.model_copy(
        update={"status": _STATUS[data.TYPE], "step": event.step or None, **dict(data)}
    )
    if isinstance(data, e.MessageDelivered):
        agent = run.steps[event.step].agent
        assert agent
        attach = prompts.attaches(run.start, message.content)
        agent.conversation.inject(prompts.opening(message.content, (), attach=attach), "steering", message.sent_by)
        agent.compressed = False
        lookup.look_for(run.steps[event.step], message.content)
