"""An activation: a user's strategy is asked what its team does next. That changes nothing, so it can be asked again."""

from roundel_contracts.base import Failure, Instant
from roundel_contracts.events import Event, Payload
from roundel_contracts.events import run as e
from roundel_core.kernel import facts
from roundel_core.kernel.context import DecisionContext
from roundel_core.kernel.handlers import on
from roundel_core.kernel.run import Next, OpenEffect, Run, Step
from roundel_core.strategies.custom import Activation, FinishedStep
from roundel_core.strategies.team import StrategyDecision

ANSWERS = StrategyDecision


def work_for(run: Run, step: Step, context: DecisionContext) -> tuple[str, int, Activation]:
    """The name and the version of a team's strategy, and all that it is to see."""
    team = step.team
    assert team
    finished = {key: _finished(turn.step) for key, turn in team.turns.items() if not turn.redo}
    redoing = any(turn.redo or turn.step.attempt.number > 1 for turn in team.turns.values())
    known, about = facts.inside(run, step, own=lambda key: False), facts.strategy_context(run, step, context)
    return team.strategy, about.version, Activation(about, known | {"steps": dict(known["steps"])}, finished, redoing)


def answered(run: Run, seq: int, effect: OpenEffect, decision: StrategyDecision, now: Instant) -> Next:
    return [e.StrategyAnswered(request_seq=seq)]


def cancelled(seq: int, effect: OpenEffect, cause: Failure) -> Payload:
    return e.StrategyAnswered(request_seq=seq)


def _finished(step: Step) -> FinishedStep:
    assert step.member
    own_input = facts.template_of(step.member.spec, step.directives) is not None
    earlier = None if own_input or step.member.spec.review else step.given
    edited = own_input or step.checks.input_edited
    return FinishedStep(step.member.index, step.input, facts.result_of(step), edited, earlier)


@on(e.StrategyRequested)
def _requested(run: Run, event: Event, data: e.StrategyRequested) -> None:
    run.open_effect(event.seq, "activation", run.steps[event.step])


@on(e.StrategyAnswered)
def _answered(run: Run, event: Event, data: e.StrategyAnswered) -> None:
    run.close_effect(data.request_seq)
