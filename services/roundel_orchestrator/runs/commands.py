"""Handles the requests that are addressed to a run's shard: start, retry, cancel, pause, message and verdict."""

import asyncio
from contextlib import suppress
from typing import NamedTuple, TypeAlias
from weakref import WeakValueDictionary

from roundel_contracts.events.triggers import Cause
from roundel_contracts.problems import Refused, Unavailable
from roundel_contracts.requests import (
    ApplyVerdict,
    CancelRun,
    Done,
    PauseRun,
    SendMessage,
    Started,
    StartRun,
    WithdrawMessage,
)
from roundel_contracts.requests.history import ForkRun, RetryRun
from roundel_contracts.views import MessageView
from roundel_core.kernel import inputs
from roundel_orchestrator.definitions.pins import DefinitionPinner, check_input
from roundel_orchestrator.limits.concurrency import queue_of
from roundel_orchestrator.limits.run_queues import RunQueues
from roundel_orchestrator.limits.workspaces import ActiveRuns
from roundel_orchestrator.runs.cache import small_view
from roundel_orchestrator.runs.forks import ForkBuilder
from roundel_orchestrator.runs.host import RunHost
from roundel_orchestrator.runs.threads import ThreadQueue
from roundel_service import idempotency_keys, tracing
from roundel_service.runtime import Runtime
from roundel_store.appender import KeyTaken, SeriesPosition, StreamConflict, StreamKey
from roundel_store.leases import Lease
from roundel_store.log import Stream

_StartCommand: TypeAlias = StartRun | ForkRun | RetryRun


class _StartOrigin(NamedTuple):
    """The details of a start that only a schedule or a trigger can supply."""

    lease: Lease | None
    """The shard's lease under which the caller found that the run did not exist."""
    cause: Cause | None = None
    place: SeriesPosition | None = None


class RunCommands:
    """Starts runs, and turns other requests into their inputs."""

    def __init__(
        self,
        runtime: Runtime,
        host: RunHost,
        pinner: DefinitionPinner,
        threads: ThreadQueue,
        forks: ForkBuilder,
        queues: RunQueues,
        active: ActiveRuns,
    ) -> None:
        self._runtime = runtime
        self._host = host
        self._pinner = pinner
        self._threads = threads
        self._forks = forks
        self._queues = queues
        self._active = active
        self._starting: list[str] = []
        self._retrying: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def start(self, command: StartRun | ForkRun, lease: Lease | None = None) -> Started:
        tracing.set_context(command.caller.traceparent, command.run)
        key = await idempotency_keys.key_of(command)
        try:
            return await self._start(command, key, _StartOrigin(lease))
        except StreamConflict:
            return Started(run=command.run)
        except (KeyTaken, Refused) as error:
            # A repeat gets its run even if that could not be started today.
            if isinstance(error, Unavailable) or not (
                run := await idempotency_keys.find_run(self._runtime.log, key, command)
            ):
                raise
            return Started(run=run)

    async def retry(self, command: RetryRun) -> Started:
        """Start a retry. A repeated request gets the existing run, even if that could no longer be started."""
        tracing.set_context(command.caller.traceparent, command.run)
        async with self._retrying.setdefault(command.run, asyncio.Lock()):
            with suppress(StreamConflict):
                if not (await self._runtime.log.stream_head(Stream(command.caller.workspace, command.run))).seq:
                    return await self._begin(command, None, _StartOrigin(None))
        return Started(run=command.run)

    async def start_caused(
        self, command: StartRun, cause: Cause, place: SeriesPosition | None, lease: Lease | None = None
    ) -> None:
        """Start a run for a trigger or a plugin. No request is routed here, so no client can set a run's cause."""
        tracing.set_context(command.caller.traceparent, command.run)
        await self._start(command, None, _StartOrigin(lease, cause, place))

    async def _start(self, command: StartRun | ForkRun, key: StreamKey | None, origin: _StartOrigin) -> Started:
        """Store the attachments and begin the run. Starts by schedules, triggers and plugins bypass the gateway."""
        if isinstance(command, ForkRun):
            return await self._begin(command, key, origin)
        async with self._runtime.attachments.store_for_request(
            command.caller.workspace, command.new, "input", "definition", "uses", check=False
        ) as new:
            command = command if new is command.new else command.model_copy(update={"new": new})
            return await self._begin(command, key, origin)

    async def _begin(self, command: _StartCommand, key: StreamKey | None, origin: _StartOrigin) -> Started:
        workspace = command.caller.workspace
        if self._runtime.draining.is_set():
            raise Unavailable("The orchestrator is shutting down. Try again shortly.", "draining")
        if limit := await self._active.own_limit(workspace):
            async with self._active.reserved(workspace, command.run, limit):
                started = await self._commit(command, key, origin)
        else:
            self._active.require_room_here(workspace, self._host.runs, self._starting)
            started = await self._commit(command, key, origin)
        if started.view and started.view.queued_for and started.view.queued_for.code == "concurrency_limit":
            return Started(run=started.run, view=await self._queues.begin_if_due(started.view))
        return started

    async def _commit(self, command: _StartCommand, key: StreamKey | None, origin: _StartOrigin) -> Started:
        caller, limit = command.caller, self._runtime.settings.max_active_runs
        if self._host.runs.active + len(self._starting) >= limit:
            detail = f"{limit} runs are active, which is the limit (ROUNDEL_MAX_ACTIVE_RUNS). Try again shortly."
            raise Refused(429, "overloaded", detail)
        self._starting.append(caller.workspace)
        try:
            input: inputs.Start | inputs.Fork
            if isinstance(command, ForkRun | RetryRun):
                input = await self._forks.beginning(command)
                if isinstance(command, ForkRun) and command.fork.input is not None:
                    await check_input(caller.workspace, input.start)
            else:
                start = await self._pinner.start_of(command.caller.workspace, command.new)
                await check_input(caller.workspace, start)
                if caller.via or origin.cause:
                    start = start.model_copy(update={"via": caller.via, "cause": origin.cause})
                if command.history is not None or command.follows:
                    start = start.model_copy(update={"history": command.history, "follows": command.follows})
                    start = await self._host.histories.client_histories.without_repeats(
                        caller.workspace, start, command.continues
                    )
                input = inputs.Start(
                    start, caller.principal, await self._host.histories.at_start(caller.workspace, start)
                )
            if (queue := queue_of(input.start)) != input.start.queue:  # A fork has its parent's.
                input.start = input.start.model_copy(update={"queue": queue})
            if queue:
                await self._queues.require_room(caller.workspace, queue)
            if isinstance(command, StartRun) and isinstance(input, inputs.Start) and input.start.thread:
                return await self._threads.start(command, input, key)
            if isinstance(input, inputs.Fork) and input.start.thread:
                return await self._threads.start_retry(command.run, input, caller)
        finally:
            self._starting.remove(caller.workspace)
        seen = await self._host.start(command.run, input, caller, key, small_view, origin.place, origin.lease)
        return Started(run=command.run, view=seen)

    async def cancel(self, command: CancelRun) -> Done:
        return Done(changed=await self._host.submit(command.run, inputs.Cancel(command.caller.actor)))

    async def pause(self, command: PauseRun) -> Done:
        input = inputs.Pause(command.caller.actor, command.paused)
        return Done(changed=await self._host.submit(command.run, input))

    async def send_message(self, command: SendMessage) -> MessageView:
        return await self._steer(command.run, inputs.Steer(command.id, command.message, command.caller.actor))

    async def withdraw_message(self, command: WithdrawMessage) -> MessageView:
        return await self._steer(command.run, inputs.Withdraw(command.id, command.caller.actor))

    async def _steer(self, id: str, input: inputs.Steer | inputs.Withdraw) -> MessageView:
        seen: list[MessageView] = []
        await self._host.submit(id, input, observe=lambda run: seen.append(run.messages[input.id]))
        if not seen:
            raise Refused(409, "run_ended", "The run has failed. See its timeline.")
        return seen[0]

    async def apply_verdict(self, command: ApplyVerdict) -> Done:
        return Done(
            changed=await self._host.submit(
                command.run, inputs.Answered(command.verdict.id, command.verdict), epoch=command.epoch
            )
        )
