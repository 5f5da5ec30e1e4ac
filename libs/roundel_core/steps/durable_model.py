"""A step that is one model request of a `durable` agent. It is budgeted here, and made by the workflow's worker."""

from dataclasses import dataclass

from roundel_contracts.activations import PromptChange
from roundel_contracts.base import Failure, Instant
from roundel_contracts.events import run as e
from roundel_contracts.models import BreakerState, Health, ModelCard, ModelConfig
from roundel_core.agent.conversation import BYTES_A_TOKEN
from roundel_core.agent.routing import LOST, MAX_LOST
from roundel_core.effects.model import durable_prompt
from roundel_core.kernel.run import ModelCall, Next, RunState, Step
from roundel_core.steps import attempts, budgets
from roundel_core.steps.agent import requests


@dataclass(slots=True)
class _Model:
    card: ModelCard
    config: ModelConfig
    health: Health = "healthy"
    breaker: BreakerState = "closed"


def new_state(step: Step, workflow: Step) -> ModelCall:
    assert workflow.team and workflow.team.code
    change = PromptChange.model_validate(step.input)
    before = None if change.after is None else workflow.children[workflow.team.code.keys[change.after]].path
    return ModelCall(change, before)


def proceed(run: RunState, step: Step, call: ModelCall, now: Instant) -> Next:
    """Advance a model step. Only a lost request is made again; the agent's code decides on any other failure."""
    if step.effects:
        return []
    if step.interrupt:
        return attempts.stop(step, step.interrupt, now)
    if isinstance(outcome := call.outcome, e.ModelCompleted):
        return [e.StepSucceeded(output=outcome.message.text)]
    if isinstance(outcome, e.ModelFailed) and (outcome.error.code != LOST or call.lost > MAX_LOST):
        return attempts.fail(step, outcome.error, now)
    own = step.directives.own_model
    assert own and own.card
    if not own.card.price and any("usd" in each.limits for each in step.accounts):
        remedy = f"List it under `models` in roundel.yaml, with `model: {own.name}` and a `price`."
        message = f"The model {own.name} has no price, so no budget in USD can be kept. {remedy}"
        return attempts.fail(step, Failure(code="model_unpriced", message=message), now)
    model = _Model(own.card, ModelConfig(provider=own.provider, max_output_tokens=own.max_output_tokens))
    counted, size = _size(run, step, call)
    return requests.for_a_durable_agent(run, step, model, counted + size, counted + size // BYTES_A_TOKEN, now)


def _size(run: RunState, step: Step, call: ModelCall) -> tuple[int, int]:
    """The tokens of the prompt that a provider has counted, and the bytes of the rest."""
    before = run.steps[call.before].model_call if call.before else None
    if before and isinstance(before.outcome, e.ModelCompleted):
        used, all_of_it = before.outcome.usage, before.change.kept + len(before.change.messages) + 1
        if call.change.kept == all_of_it and not used.estimated:
            return used.input_tokens + used.output_tokens, len(call.change.to_bytes())
    return 0, len(durable_prompt(run, step).to_bytes())


def requested(run: RunState, step: Step, seq: int, data: e.ModelRequested) -> None:
    assert step.model_call
    step.model_call.request, step.model_call.outcome = data, None
    run.open_effect(seq, "model", step)
    budgets.begin_call(step, seq, data.reserved)


def answered(run: RunState, data: e.ModelOutcome) -> None:
    step = run.effects[data.request_seq].step
    assert step.model_call
    run.close_effect(data.request_seq)
    budgets.end_call(step, data)
    step.model_call.outcome = data
    step.model_call.lost += isinstance(data, e.ModelFailed)
