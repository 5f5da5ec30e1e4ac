"""Wires the orchestrator together."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from prometheus_client import Gauge

from roundel_bus import subjects
from roundel_bus.responder import Handlers
from roundel_contracts import requests
from roundel_contracts.problems import Refused
from roundel_contracts.requests import batches as batch_requests
from roundel_contracts.requests import history
from roundel_contracts.requests import plugins as plugin_requests
from roundel_contracts.requests import schedules as schedule_requests
from roundel_contracts.requests import signals as signal_requests
from roundel_orchestrator.apps import installed_apps
from roundel_orchestrator.batches.store import BatchStore
from roundel_orchestrator.batches.worker import BatchWorker
from roundel_orchestrator.catalogs import ModelCatalog, ToolCatalog
from roundel_orchestrator.definitions.commands import DefinitionCommands
from roundel_orchestrator.definitions.dependents import DependentFinder
from roundel_orchestrator.definitions.pins import DefinitionPinner, ForkPinner
from roundel_orchestrator.definitions.provisions import ProvisionCommands
from roundel_orchestrator.definitions.store import DefinitionStore
from roundel_orchestrator.effects.activations import ActivationSender
from roundel_orchestrator.effects.dispatcher import Dispatcher
from roundel_orchestrator.effects.lookups import LookupSender
from roundel_orchestrator.effects.models import ModelSender
from roundel_orchestrator.effects.own_models import OwnModelSender
from roundel_orchestrator.effects.tools import ToolSender
from roundel_orchestrator.effects.workflows import WorkflowActivations
from roundel_orchestrator.limits.run_queues import RunQueues
from roundel_orchestrator.limits.workspaces import ActiveRuns
from roundel_orchestrator.relay import Relay
from roundel_orchestrator.runs.cache import MAX_ENDED, SOON, RunWaiters
from roundel_orchestrator.runs.commands import RunCommands
from roundel_orchestrator.runs.erasure import RunEraser
from roundel_orchestrator.runs.forks import ForkBuilder
from roundel_orchestrator.runs.host import RunHost
from roundel_orchestrator.runs.index import RunIndex
from roundel_orchestrator.runs.plugin_runs import PluginRuns
from roundel_orchestrator.runs.shards import ShardLeases
from roundel_orchestrator.runs.threads import ThreadQueue
from roundel_orchestrator.runs.timer_source import RunTimerSource
from roundel_orchestrator.runs.usage import UsageReport
from roundel_orchestrator.search.finder import RunFinder
from roundel_orchestrator.signals.delivery import SignalDelivery
from roundel_orchestrator.signals.mailbox import Mailbox
from roundel_orchestrator.telemetry.gauges import Gauges
from roundel_orchestrator.telemetry.metrics import RunMetrics
from roundel_orchestrator.telemetry.spans import RunSpans
from roundel_orchestrator.triggers.commands import ScheduleCommands
from roundel_orchestrator.triggers.event_trigger_runner import EventTriggerRunner
from roundel_orchestrator.triggers.schedule_runner import ScheduleRunner
from roundel_orchestrator.triggers.schedule_store import ScheduleStore
from roundel_service import spans
from roundel_service.erasures import forgetting
from roundel_service.model_slots import ModelSlots
from roundel_service.periodic import PeriodicJob, periodically
from roundel_service.runtime import Runtime
from roundel_service.services import Service

_APPS = installed_apps()
_ACTIVE = Gauge("roundel_runs_active", "Runs in memory that are not waiting for a person")


@asynccontextmanager
async def serve(runtime: Runtime) -> AsyncIterator[None]:
    store, catalog, index, relay = (
        DefinitionStore(runtime.log, runtime.attachments),
        ToolCatalog(runtime),
        RunIndex(runtime.log),
        Relay(runtime),
    )
    shards, model_catalog = ShardLeases(runtime), ModelCatalog(runtime)
    editor = DefinitionCommands(runtime, store, catalog, model_catalog)
    host = RunHost(runtime, shards, model_catalog, index.projection, mailbox := Mailbox(runtime))
    signals = SignalDelivery(runtime, mailbox, host, shards)
    pinner = DefinitionPinner(runtime, catalog, editor)
    apps = [app.start(runtime, editor, catalog, pinner) for app in _APPS]
    pinner.target_resolvers += [app.resolve_target for app in apps]
    workflows = WorkflowActivations(runtime, pinner, host, shards, mailbox)
    slots = ModelSlots(runtime)
    models = ModelSender(runtime, shards, model_catalog, slots, OwnModelSender(runtime, workflows, slots))
    tools = ToolSender(runtime, catalog, workflows)
    senders = {
        "model": models,
        "tool": tools,
        "lookup": LookupSender(runtime),
        "activation": ActivationSender(runtime, model_catalog, workflows),
    }
    dispatcher, threads = (
        Dispatcher(runtime.asker, host, shards, senders, workflows.follow_up),
        ThreadQueue(runtime, host),
    )
    queues, waiters = RunQueues(runtime, host, shards, index.projection), RunWaiters(host.runs)
    host.listeners += [dispatcher, threads, queues, signals, waiters, RunMetrics()]
    host.listeners += [RunSpans()] if spans.enabled() else []
    runtime.on_reload.append(model_catalog.reload)
    _ACTIVE.set_function(lambda: host.runs.active)
    host.listeners.append(models.transcripts)

    finder, fork_pinner = RunFinder(runtime.log, index), ForkPinner(pinner, editor)
    batches, batch_worker = BatchStore(runtime.log, finder, fork_pinner), BatchWorker(runtime)
    schedule_store = ScheduleStore(runtime.log, index.projection)
    commands = RunCommands(
        runtime,
        host,
        pinner,
        threads,
        ForkBuilder(runtime, fork_pinner, host.histories),
        queues,
        ActiveRuns(runtime, shards, index.projection),
    )
    schedules, schedule_runner = (
        ScheduleCommands(runtime, schedule_store, pinner),
        ScheduleRunner(runtime, schedule_store, shards, commands.start),
    )
    trigger_runner = EventTriggerRunner(runtime, schedule_store.projection, shards, commands.start_caused)
    runtime.timer_sources.append(RunTimerSource(host, index, shards, threads, queues, signals, trigger_runner))
    eraser = RunEraser(
        runtime, index.projection, shards, host.histories, *(app.erase for app in apps), mailbox.forget, finder.forget
    )
    for_shards: Handlers = {
        requests.StartRun: commands.start,
        history.ForkRun: commands.start,
        history.RetryRun: commands.retry,
        plugin_requests.StartForPlugin: PluginRuns(runtime, pinner, commands).start,
        requests.AwaitRun: waiters.wait,
        requests.CancelRun: commands.cancel,
        requests.PauseRun: commands.pause,
        requests.SendMessage: commands.send_message,
        requests.WithdrawMessage: commands.withdraw_message,
        requests.RecordToolAnswer: dispatcher.record_tool_answer,
        requests.RecordModelOutcome: dispatcher.record_model_outcome,
        requests.ApplyVerdict: commands.apply_verdict,
        signal_requests.TakeSignals: signals.take,
    }
    for_any_replica: Handlers = {
        requests.ListRuns: index.list,
        requests.SearchRuns: finder.page,
        requests.CompleteRunId: finder.complete,
        requests.ListThreads: finder.threads,
        batch_requests.CreateBatch: batches.create,
        batch_requests.GetBatch: batches.get,
        batch_requests.ListBatches: batches.page,
        batch_requests.CancelBatch: batches.cancel,
        history.EraseRun: eraser.request,
        history.SumUsage: UsageReport(runtime.database, index.projection).sum,
        requests.ListModels: model_catalog.list_models,
        requests.ListStrategies: catalog.list_strategies,
        requests.ApplyDefinitions: editor.apply,
        requests.ValidateDefinitions: editor.validate,
        requests.DeleteDefinition: editor.delete,
        plugin_requests.Provide: ProvisionCommands(runtime, catalog, editor).provide,
        plugin_requests.FindDependents: DependentFinder(runtime, editor, catalog, schedule_store).find,
        requests.GetDefinition: store.get,
        requests.ListDefinitions: store.list,
        requests.ListBuiltInDefinitions: editor.built_in,
        requests.ListVersions: store.versions,
        schedule_requests.CreateSchedule: schedules.create,
        schedule_requests.ChangeSchedule: schedules.change,
        schedule_requests.DeleteSchedule: schedules.delete,
        schedule_requests.GetSchedule: schedule_store.get,
        schedule_requests.ListSchedules: schedule_store.page,
        signal_requests.SendSignal: signals.send,
        signal_requests.ListSignals: mailbox.page,
        signal_requests.DeleteSignal: mailbox.delete,
        **{request: handler for app in apps for request, handler in app.handlers.items()},
    }

    async def on_shards_lost(lost: Collection[int]) -> None:
        host.runs.drop(lost)
        await models.announce(lost)

    async def load_due_runs(catch_up: PeriodicJob) -> None:
        await catch_up()
        if await host.load_due_runs(await index.needing_a_host(shards.held, SOON)) > MAX_ENDED:
            await index.projection.catch_up()  # Or the next sweep would load the ended runs again.
        await threads.sweep(await index.stalled_threads(shards.held))
        await queues.round()

    async def sweep() -> None:
        await load_due_runs(index.projection.trail)

    def on_shards_gained() -> None:
        host.tasks.start(load_due_runs(index.projection.catch_up))

    async def refresh_tools() -> None:
        with suppress(Refused):  # Whoever needs them is told that no tools service is there.
            await catalog.refresh()

    answerer = runtime.answerer(for_shards)
    shards.attach(answerer, on_shards_gained, on_shards_lost)
    await runtime.bus.listen(subjects.PUBLISHED, relay.on_published)
    await runtime.bus.listen(subjects.RUNS_DUE, queues.on_hint)
    await runtime.bus.listen(subjects.deltas_wanted(), models.republish)
    await runtime.bus.listen(subjects.tool_answers(tools.address), dispatcher.take_tool_answers)
    await runtime.streams.wait_for_both()
    with suppress(Refused):  # Hold shards before reporting ready. The periodic jobs retry.
        await relay.round()
        await shards.balance()
    renew_seconds = min(1, runtime.settings.lease_seconds / 4)
    async with (
        slots.running(),
        periodically((renew_seconds, shards.balance), (0.5, dispatcher.resend), (1, relay.round)),
    ):
        jobs = (
            (1, sweep),
            (0, queues.on_change),
            (2, signals.sweep),
            (1, workflows.resume_fixed_runs),
            (1, refresh_tools),
            (2, finder.projection.trail),
            (0.5, batch_worker.round),
            (3600, batches.drop_old),
            (0, schedule_runner.round),
            (0, trigger_runner.round),
            *((5, app.update_projections) for app in apps),
        )
        async with (
            runtime.answering("orchestrator", for_any_replica),
            periodically(*jobs, (5, eraser.erase_expired), (5, Gauges(runtime, model_catalog).read)),
            forgetting(runtime, "orchestrator", eraser.forget),
        ):
            yield
        await batch_worker.tasks.finish(0)
        shards.leaving = True
        with suppress(Refused):
            await shards.balance()
        await models.finish(runtime.settings.drain_seconds)
    with suppress(Refused):
        await shards.release()
    await answerer.finish(1)
    await host.tasks.finish(0)


_PROJECTIONS = {
    "definitions": ("definitions", "provisions"),
    "runs": ("runs", "usage", "run_queues"),
    "run_search": ("run_search",),
    "signal_waits": ("signal_waits",),
    "schedules": ("schedules", "cron_triggers", "event_triggers"),
    **{name: tables for app in _APPS for name, tables in app.projections.items()},
}
_ENCRYPTED = (
    "definitions.definition",
    "signals.data",
    "schedules.standing",
    "cron_triggers.trigger",
    "event_triggers.trigger",
    "batch_runs.failure",
    *(column for app in _APPS for column in app.encrypted),
)
SERVICE = Service(
    "orchestrator",
    7421,
    0,
    Path(__file__).with_name("migrations"),
    serve,
    projections=_PROJECTIONS,
    encrypted=_ENCRYPTED,
)
