"""Asks workers to run Python workflows, and resumes runs that were paused by a bug once their code has changed."""

import asyncio
from collections import OrderedDict
from contextlib import suppress
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import NamedTuple

from roundel_contracts.access import RUNTIME
from roundel_contracts.activations import (
    Command,
    Continuation,
    ContinuationResult,
    WorkflowDecision,
    WorkflowFault,
    WorkflowHistory,
    WorkflowStepRef,
)
from roundel_contracts.base import Failure
from roundel_contracts.conversation import compensation_of
from roundel_contracts.definitions import code_of
from roundel_contracts.events.run import RunPinned, RunStarted
from roundel_contracts.events.waits import SignalReceived
from roundel_contracts.pools import DEFAULT_POOL
from roundel_contracts.problems import Refused
from roundel_contracts.requests.workflows import ActivateWorkflow, GetCodeVersion
from roundel_contracts.views import NewRun
from roundel_core.effects import activation
from roundel_core.kernel import inputs
from roundel_core.kernel.run import RunState, Step
from roundel_core.kernel.workflow_state import WorkflowState
from roundel_models.own_models import with_cards
from roundel_orchestrator.definitions.pins import DefinitionPinner
from roundel_orchestrator.effects.dispatcher import Dispatch
from roundel_orchestrator.runs.decisions import FollowUpInput
from roundel_orchestrator.runs.host import RunHost
from roundel_orchestrator.runs.index import SQL
from roundel_orchestrator.runs.shards import ShardLeases
from roundel_orchestrator.signals.mailbox import Mailbox
from roundel_service.clock import now
from roundel_service.repeated_values import expand
from roundel_service.runtime import Runtime
from roundel_values.backoff import Backoff
from roundel_values.json_values import is_larger_than
from roundel_values.pieces import LARGE_BYTES

_MAX_CACHED = 20_000
_REPLY_SECONDS = 6
_RETRIES = Backoff(0.02, 1)
_ALIVE_SECONDS = 1.0
"""How long after its last answer a worker is still sent its workflow's calls directly."""


class _Location(NamedTuple):
    """The worker that last had a workflow's coroutine, and how much of the history it had seen."""

    worker: str | None = None
    asked: int = 0
    ended: int = 0
    pool: str = ""
    answered_at: float = 0
    continues: bool = True
    """False once a continuation has not matched the log, since each such miss costs a rebuild."""


class WorkflowActivations:
    """Activates workflows. The worker that has the coroutine gets only new history, and any other gets all of it."""

    def __init__(
        self, runtime: Runtime, pinner: DefinitionPinner, host: RunHost, shards: ShardLeases, mailbox: Mailbox
    ) -> None:
        self._runtime = runtime
        self._pinner = pinner
        self._host = host
        self._shards = shards
        self._mailbox = mailbox
        self._locations: OrderedDict[str, _Location] = OrderedDict()

    def send(self, dispatch: Dispatch, run: RunState, holder: Step, code: WorkflowState, function: int | None) -> None:
        where = code_of(holder.team and holder.team.settings)
        assert where
        key = _key(dispatch, holder)
        upto = _Location(None, len(code.asked), code.requested if function is None else code.seen)
        request = ActivateWorkflow(
            history=WorkflowHistory(),
            pool=where.pool,
            key=key,
            request_seq=dispatch.seq,
            workspace=dispatch.workspace,
            run=run.id,
            function=function,
        )
        if function is not None:
            request = request.model_copy(update={"continuation": self.continuation(dispatch, run)})
        dispatch.start(self._activate(dispatch, request, replace(code), upto, run, holder))

    def worker_for(self, call: Dispatch, run: RunState, pool: str) -> str | None:
        """Return the worker whose workflow has just asked for this call, if it belongs to the tool's pool."""
        parent = run.steps.get(call.effect.step.parent)
        held = self._locations.get(_key(call, parent)) if parent and parent.team and parent.team.code else None
        return held.worker if held and held.pool == pool and monotonic() - held.answered_at < _ALIVE_SECONDS else None

    def continuation(self, dispatch: Dispatch, run: RunState) -> Continuation | None:
        """Build a step's continuation, if its ending will probably be the next thing that the workflow sees."""
        step = dispatch.effect.step
        holder = run.steps[step.parent]
        code, held = holder.team and holder.team.code, self._locations.get(key := _key(dispatch, holder))
        if not (code and held and held.continues and held.ended == len(code.ended) and step.key in code.numbers):
            return None
        if len(run.progress.requests) > 1 or step.checks.breakpoints or step.checks.gates:
            return None
        history = activation.history_of(code, slice(held.asked, None), slice(held.ended, None), whole=False)
        return Continuation(key=key, pool=held.pool, number=code.numbers[step.key], history=history, sent_at=now())

    def follow_up(self, continued: ContinuationResult) -> FollowUpInput:
        return FollowUpInput(continued.ended_at, partial(self._early_answer, continued))

    def _early_answer(self, continued: ContinuationResult, run: RunState) -> inputs.Answered | None:
        """Answer the activation that was just requested, if the code has already seen exactly what that would send."""
        holder, held = run.steps.get(continued.key.split()[1]), self._locations.get(continued.key)
        if not (holder and holder.team and (code := holder.team.code) and held):
            return None
        if len(code.ended) != continued.endings or code.ended[-1].digest != continued.ending:
            self._locations[continued.key] = held._replace(continues=False)
            return None
        seq = next((seq for seq, kind in holder.effects.items() if kind == "activation"), None)
        if not (decision := continued.decision) or not seq or code.requested != continued.endings or decision.unread:
            return None
        if any(_needs_checking(command, run.start) for command in decision.commands):
            return None
        now_held = held._replace(asked=len(code.asked), ended=continued.endings, answered_at=monotonic())
        self._remember(continued.key, now_held)
        return inputs.Answered(seq, inputs.WorkflowAnswer(self._for_the_core(decision)))

    def position_in_code(self, dispatch: Dispatch, run: RunState, *, whole: bool) -> tuple[WorkflowStepRef, str]:
        """Locate a `durable` agent's tool or model in its workflow's code, and name the pool that has the code."""
        found = activation.code_for(run, dispatch.effect.step)
        assert found
        holder, code, number = found
        where = code_of(holder.team and holder.team.settings)
        assert where and number is not None
        history = activation.history_of(code, slice(0, None), slice(0, code.seen), whole=True) if whole else None
        place = WorkflowStepRef(key=_key(dispatch, holder), number=number, asked=code.asked[number], history=history)
        return place, self._existing_pool(where.pool)

    async def resume_fixed_runs(self) -> None:
        rows = await self._runtime.database.rows(SQL["runs_stuck_on_code"], list(self._shards.held))
        for pool in {code.partition(":")[0] for (code,) in rows}:
            with suppress(Refused):
                latest = (await self._runtime.asker.ask(GetCodeVersion(pool=self._existing_pool(pool)), timeout=1)).code
                for (code,) in (row for row in rows if row[0].startswith(f"{pool}:") and row[0] != latest):
                    for (id,) in await self._runtime.database.rows(SQL["runs_stuck_on"], list(self._shards.held), code):
                        await self._host.submit(id, inputs.Pause(RUNTIME, paused=False, code=latest))

    def _existing_pool(self, pool: str) -> str:
        """Return `pool`, or the default pool if it was removed, whose workers run the workflow or say why not."""
        return pool if pool in self._runtime.configuration.pools else DEFAULT_POOL

    async def _activate(
        self,
        dispatch: Dispatch,
        request: ActivateWorkflow,
        code: WorkflowState,
        upto: _Location,
        run: RunState,
        holder: Step,
    ) -> inputs.WorkflowAnswer | None:
        held, delays = self._locations.pop(request.key, _Location()), _RETRIES.delays()
        upto = upto._replace(continues=held.continues)
        while not dispatch.abandoned:
            asked, ended = (
                slice(min(held.asked, upto.asked), upto.asked),
                slice(min(held.ended, upto.ended), upto.ended),
            )
            history = activation.history_of(code, asked, ended, whole=not (asked.start or ended.start))
            pool = self._existing_pool(request.pool)
            addressed = {"pool": pool, "worker": held.worker, "history": history}
            is_long = is_larger_than([history.asked, [each.output for each in history.ended]], LARGE_BYTES)
            try:
                reply = await self._runtime.asker.ask(
                    request.model_copy(update=addressed), timeout=_REPLY_SECONDS, is_long=is_long
                )
                if reply.decision:
                    dispatch.continued = reply.continued
                    self._remember(request.key, upto._replace(worker=reply.worker, pool=pool, answered_at=monotonic()))
                    for taken in (holder.children[code.keys[number]].woken_by for number in reply.decision.unread):
                        if isinstance(taken, SignalReceived):  # Before the answer starts any wait that could take it.
                            await self._mailbox.put_back(dispatch.workspace, run.id, taken)
                    return await self._with_pins(dispatch.workspace, run.start, reply.decision, pool)
                held = held._replace(worker=reply.worker) if reply.busy else _Location(reply.worker)
            except Refused:
                held = _Location()
                await asyncio.sleep(next(delays))
            request = request.model_copy(update={"continuation": None})  # It is stale by now.
        return None

    def _remember(self, key: str, held: _Location) -> None:
        self._locations[key] = held
        self._locations.move_to_end(key)
        if len(self._locations) > _MAX_CACHED:
            self._locations.popitem(last=False)

    async def _with_pins(
        self, workspace: str, pinned: RunStarted, decision: WorkflowDecision, pool: str
    ) -> inputs.WorkflowAnswer:
        """Pin the tools and definitions that a decision names. An unknown name is a bug, and only pauses the run."""
        pins: dict[str, dict[str, object]] = {key: {} for key in RunPinned.model_fields}
        for command in (each for each in decision.commands if _needs_checking(each, pinned)):
            if not command.policy and command.name in pins["tools" if command.kind == "call" else "definitions"]:
                continue
            try:
                if command.policy:
                    self._pinner.check_policy(command.policy, ())
                    continue
                if command.kind == "call":
                    found = await self._pinner.tool(workspace, command.name)
                else:
                    new = (
                        NewRun(definition=command.documents[0], uses=command.documents[1:])
                        if command.documents
                        else NewRun(target=command.name)
                    )
                    found = await self._pinner.pins_of(workspace, new)
            except Refused as refused:
                if refused.status in (429, 503):
                    raise
                cause = Failure(code="workflow_bug", message=f"{command.asked.where}: {refused}")
                code = (await self._runtime.asker.ask(GetCodeVersion(pool=pool))).code
                return inputs.WorkflowAnswer(WorkflowDecision(mistake=WorkflowFault(cause=cause, code=code)))
            for key, more in pins.items():
                more |= {name: each for name, each in getattr(found, key).items() if name not in getattr(pinned, key)}
        more_pins = RunPinned.model_validate(pins) if any(pins.values()) else None
        return inputs.WorkflowAnswer(self._for_the_core(decision), more_pins)

    def _for_the_core(self, decision: WorkflowDecision) -> WorkflowDecision:
        """Return a worker's decision with its repeated values filled in, and with the cards of its models."""
        decision = expand(decision)
        asks_a_model = any(each.own_model for each in decision.commands)
        return with_cards(decision, self._runtime.configuration.models) if asks_a_model else decision


def _needs_checking(command: Command, pinned: RunStarted) -> bool:
    """Whether a command names a channel, a group, or a tool or definition that the run has yet to pin."""
    if command.policy:
        return bool(command.policy.notify or command.policy.group)
    known = pinned.tools if command.kind == "call" else pinned.definitions
    return command.needs_a_pin and (command.name not in known or command.name.endswith(compensation_of("")))


def _key(dispatch: Dispatch, workflow: Step) -> str:
    return f"{dispatch.run} {workflow.path} {workflow.attempt.number} {dispatch.epoch}"
