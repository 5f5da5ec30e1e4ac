"""Answers a replay's activations with today's code of a Python workflow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from roundel_contracts.activations import WorkflowDecision, WorkflowHistory
from roundel_contracts.definitions import Agent, Team
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_core.effects import activation
from roundel_core.kernel.code import CodeState
from roundel_core.kernel.inputs import Activated
from roundel_core.kernel.run import Run, Step
from roundel_core.timeline.differences import Difference


@dataclass(frozen=True)
class WorkflowReplay:
    activate: Callable[[WorkflowHistory, CodeState], WorkflowDecision]
    """Is given the whole history, and the state that it is from, which is another object for each attempt."""
    today: Mapping[str, Agent | Team]
    """These take the place of the stored definitions that the workflow pinned as it went."""

    def answer(self, run: Run, commit: Sequence[Event], step: Step, code: CodeState) -> Activated | Difference:
        """As if the code were rebuilt just after the recorded answer. A `ctx.step` has its recorded result."""
        said, then = commit[0].data, commit[1].data if commit[1:] else None
        assert isinstance(said, e.StrategyAnswered)
        if not said.heeded:
            return Activated(
                WorkflowDecision(**{key: getattr(then, key, None) for key in ("mistake", "output", "error")})
            )
        history = activation.history_of(code, slice(0, None), slice(0, code.requested), whole=True)
        update = {"seen": code.requested, "patches": (*code.patches, *said.patches)}
        decision = self.activate(history.model_copy(update=update), code)
        pins = then if isinstance(then, e.RunPinned) else e.RunPinned()
        known = {*run.start.tools, *run.start.definitions, *pins.tools, *pins.definitions}
        new = [it.asked for it in decision.commands if it.needs_a_pin and it.name not in known]
        if decision.mistake or new:
            after = decision.mistake.cause.message if decision.mistake else f"{new[0].what}, at {new[0].where}"
            briefs = (it.data.brief for it in commit if isinstance(it.data, e.StepStarted))
            before = "\n".join(each.asked.what for each in briefs if each and each.asked) or None
            return Difference(
                what="decision", step=step.path, seq=commit[0].seq, other_seq=None, before=before, after=after
            )
        changed = {name: self.today[name] for name in pins.versions if name in self.today}
        return Activated(
            decision, pins.model_copy(update={"definitions": pins.definitions | changed}) if pins is then else None
        )
