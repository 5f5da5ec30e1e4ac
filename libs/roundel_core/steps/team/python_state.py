"""What events do to a Python workflow: the history that its code is run against."""

from dataclasses import replace

from roundel_contracts.activations import StepEnding, WorkflowStart
from roundel_contracts.base import Failure, Instant
from roundel_contracts.earlier_calls import EarlierCall
from roundel_contracts.events import run as e
from roundel_contracts.reviews import Review
from roundel_core.kernel import guards
from roundel_core.kernel.code import CodeState
from roundel_core.kernel.edited_values import Edit
from roundel_core.kernel.run import CANCELLED, Run, Step, TeamState

NO_LONGER_WANTED = Failure(code=CANCELLED, message="Its workflow no longer waits for it.")


def new_state(run: Run, step: Step) -> CodeState:
    about = {"workspace": run.start.workspace, "started_by": run.started_by, "metadata": run.start.metadata}
    where = {"workflow": step.name, "run": run.id, "step": step.path}
    return CodeState(WorkflowStart(input=step.input, at=step.started_at, **where, **about))


def member_started(code: CodeState, step: Step) -> None:
    if step.directives.asked:
        code.add(step.key, step.directives.asked)


def member_reopened(code: CodeState, step: Step) -> None:
    if step.key in code.again:
        code.again.remove(step.key)


def member_ended(team: TeamState, code: CodeState, step: Step) -> None:
    if (number := code.numbers.get(step.key)) is None:
        return
    assert step.ended_at
    error = step.error
    if step.status != "succeeded" and error is None:
        error = Failure(code="rejected", message=step.skipped) if step.skipped else NO_LONGER_WANTED
        error = error.model_copy(update={"step": step.path})
    rejected = error is not None and (error.code in ("rejected", "review_expired") or guards.was_refused(step))
    rejected &= not (step.is_call and error is not None and error.code in guards.GATE_REFUSALS)
    how = {"output": step.output, "error": error, "rejected": rejected, "guards": step.key in team.unpassed}
    if step.model_call and isinstance(answer := step.model_call.outcome, e.ModelCompleted):
        how["output"] = answer.message.model_dump(mode="json")
    elif step.directives.own_tool and step.calls and step.calls[0].outcome:
        how["note"] = step.calls[0].outcome.note
    code.ended.append(StepEnding(number=number, at=step.ended_at, **how))


def note_edit(run: Run, step: Step, review: Review, now: Instant) -> None:
    """No edit reaches a workflow's variables, so the write gate looks out for what it has replaced."""
    part = "arguments" if review.kind == "tool_approval" else "input" if "input" in review.context else "output"
    if part not in review.context or not any(team.code for _, team, _ in run.teams_around(step)):
        return
    if (before := review.context[part]) != review.value:
        about = {"run": run.id, "effect": review.id, "key": review.id, "step": step.path, "tool": step.name}
        told = EarlierCall(**about, arguments=(before, review.value), time=now, sent=False, outcome="edited")
        of_a_model, asked = (
            part == "arguments" and (not step.is_call or step.directives.own_tool is not None),
            step.directives.asked,
        )
        reaches = of_a_model or (part == "output" and not (asked and asked.keeps_original))
        run.ledger.edits.append(Edit.of(told, reaches_the_code=reaches))


def start_again(team: TeamState, code: CodeState) -> CodeState:
    """A new attempt keeps the history up to the first step that is to run again. The code asks anew for the rest."""
    turns = [team.turns[key] for key in code.keys]
    cut = min((turn.ended for turn in turns if turn.redo), default=len(team.endings) + 1)
    kept = replace(code, keys=[], numbers={}, asked=[], ended=[], again=[], waived=frozenset())
    for turn, asked in zip(turns, code.asked, strict=True):
        if turn.first_began < cut:
            kept.add(turn.step.key, asked)
            kept.again += [turn.step.key] if turn.redo else []
    kept.ended = [it for it in code.ended if it.number < len(kept.keys) and code.keys[it.number] not in kept.again]
    kept.has_forgotten |= len(kept.keys) < len(code.keys)
    kept.seen = sum(turn.ended < cut for turn in turns)
    return kept
