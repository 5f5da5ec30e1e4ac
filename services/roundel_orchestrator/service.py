"""Wires the orchestrator together."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from prometheus_client import Gauge

from roundel_bus import subjects
from roundel_bus.answering import Handlers
from roundel_contracts import history, requests
from roundel_contracts.problems import Refused
from roundel_contracts.requests import plugins as plugin_requests
from roundel_contracts.requests import schedules as schedule_requests
from roundel_orchestrator.composer import projecting
from roundel_orchestrator.composer.saved_teams import SavedTeams
from roundel_orchestrator.composer.wiring import composer_handlers
from roundel_orchestrator.definitions.catalogue import Catalogue
from roundel_orchestrator.definitions.editing import Editor
from roundel_orchestrator.definitions.pinning import Pinner
from roundel_orchestrator.definitions.providing import Provider
from roundel_orchestrator.definitions.refitting import Refitter
from roundel_orchestrator.definitions.shelf import Shelf
from roundel_orchestrator.observing.gauges import Gauges
from roundel_orchestrator.observing.metrics import Metrics
from roundel_orchestrator.observing.spans import Spans
from roundel_orchestrator.relay import Relay
from roundel_orchestrator.runs.commands import Commands
from roundel_orchestrator.runs.equipment import Equipment
from roundel_orchestrator.runs.erasing import Eraser
from roundel_orchestrator.runs.for_plugins import PluginRuns
from roundel_orchestrator.runs.forks import Forks
from roundel_orchestrator.runs.index import Index
from roundel_orchestrator.runs.memory_calls import MemoryCalls
from roundel_orchestrator.runs.model_calls import ModelCalls
from roundel_orchestrator.runs.owner import Owner
from roundel_orchestrator.runs.shards import Shards
from roundel_orchestrator.runs.strategy_calls import StrategyCalls
from roundel_orchestrator.runs.threads import Threads
from roundel_orchestrator.runs.tool_calls import ToolCalls
from roundel_orchestrator.runs.usage import Usage
from roundel_orchestrator.triggers.commands import ScheduleCommands
from roundel_orchestrator.triggers.firing import Firing
from roundel_orchestrator.triggers.listening import Listening
from roundel_orchestrator.triggers.timetable import Timetable
from roundel_service import spans
from roundel_service.erasures import forgetting
from roundel_service.periodic import Chore, periodically
from roundel_service.runtime import Runtime
from roundel_service.services import Service

_ACTIVE = Gauge("roundel_runs_active", "Runs in memory that are not waiting for a person")


@asynccontextmanager
async def serve(runtime: Runtime) -> AsyncIterator[None]:
    shelf, catalogue, index, relay = Shelf(runtime.log), Catalogue(runtime), Index(runtime.log), Relay(runtime)
    shards, equipment = Shards(runtime), Equipment(runtime)
    editor = Editor(runtime, shelf, catalogue, equipment)
    owner = Owner(runtime, shards, equipment)
    model_calls, tool_calls = ModelCalls(runtime, owner, shards, equipment), ToolCalls(runtime, owner, catalogue)
    threads = Threads(runtime, owner)
    owner.effects += [model_calls, tool_calls, threads, StrategyCalls(owner, equipment), MemoryCalls(runtime, owner)]
    owner.effects += [Metrics(), *([Spans()] if spans.are_on() else [])]
    runtime.on_reload.append(equipment.reload)
    _ACTIVE.set_function(lambda: owner.runs.active)

    learning = projecting.projection(runtime.log)
    saved = SavedTeams(runtime.database, learning)
    pinner, timetable = Pinner(runtime, catalogue, editor, saved), Timetable(runtime.log, index.projection)
    commands = Commands(runtime, owner, pinner, threads, Forks(runtime, Refitter(pinner, editor), owner.histories))
    schedules, firing = ScheduleCommands(runtime, timetable, pinner), Firing(runtime, timetable, shards, commands.start)
    listening = Listening(runtime, timetable.projection, shards, commands.start_caused)
    eraser = Eraser(runtime, index.projection, shards, partial(projecting.forget, runtime.database, learning))
    for_shards: Handlers = {
        requests.StartRun: commands.start,
        history.ForkRun: commands.start,
        plugin_requests.StartForPlugin: PluginRuns(runtime, pinner, commands).start,
        requests.CancelRun: commands.cancel,
        requests.PauseRun: commands.pause,
        requests.SendMessage: commands.send_message,
        requests.WithdrawMessage: commands.withdraw_message,
        requests.RecordToolAnswer: commands.record_tool_answer,
        requests.RecordModelOutcome: commands.record_model_outcome,
        requests.ApplyVerdict: commands.apply_verdict,
    }
    for_any_replica: Handlers = {
        requests.ListRuns: index.list,
        history.EraseRun: eraser.request,
        history.SumUsage: Usage(runtime.database, index.projection).sum,
        requests.ListModels: equipment.list_models,
        requests.ListStrategies: equipment.list_strategies,
        requests.ApplyDefinitions: editor.apply,
        requests.ValidateDefinitions: editor.validate,
        requests.DeleteDefinition: editor.delete,
        plugin_requests.Provide: Provider(runtime, catalogue, editor).provide,
        requests.GetDefinition: shelf.get,
        requests.ListDefinitions: shelf.list,
        requests.ListVersions: shelf.versions,
        schedule_requests.CreateSchedule: schedules.create,
        schedule_requests.DeleteSchedule: schedules.delete,
        schedule_requests.GetSchedule: timetable.get,
        schedule_requests.ListSchedules: timetable.page,
        **composer_handlers(runtime, learning, editor, catalogue, pinner, saved),
    }

    async def let_go(lost: Collection[int]) -> None:
        owner.runs.drop(lost)
        await model_calls.announce(lost)

    async def adopt(catch_up: Chore) -> None:
        await catch_up()
        await owner.adopt(await index.needing_an_owner(shards.held))
        await threads.sweep(await index.stalled_threads(shards.held))

    async def sweep() -> None:
        await adopt(index.projection.trail)

    def take_on() -> None:
        owner.tasks.start(adopt(index.projection.catch_up))

    async def refresh_tools() -> None:
        with suppress(Refused):  # Whoever needs them is told that no tools service is there.
            await catalogue.refresh()

    answerer = runtime.answerer(for_shards)
    shards.attach(answerer, take_on, let_go)
    await runtime.bus.listen(subjects.PUBLISHED, relay.take_report)
    await runtime.bus.listen(subjects.deltas_wanted(), model_calls.say_again)
    await runtime.streams.wait_for_both()
    with suppress(Refused):  # So as to be ready when it says so. The chores try again.
        await relay.round()
        await shards.balance()
    beat = min(1, runtime.settings.lease_seconds / 4)
    async with periodically((beat, shards.balance), (0.5, tool_calls.chase), (1, relay.round)):
        chores = (1, sweep), (1, refresh_tools), (0, firing.round), (0, listening.round)
        async with (
            runtime.answering("orchestrator", for_any_replica),
            periodically(*chores, (5, learning.trail), (5, eraser.retain), (5, Gauges(runtime, equipment).read)),
            forgetting(runtime, "orchestrator", eraser.forget),
        ):
            yield
        shards.leaving = True
        with suppress(Refused):
            await shards.balance()
        await model_calls.finish(runtime.settings.drain_seconds)
    with suppress(Refused):
        await shards.release()
    await answerer.finish(1)
    await owner.tasks.finish(0)


_PROJECTIONS = {
    "definitions": ("definitions", "provisions"),
    "runs": ("runs", "usage"),
    "schedules": ("schedules", "cron_triggers", "event_triggers"),
    **projecting.TABLES,
}
SERVICE = Service("orchestrator", 7421, 0, Path(__file__).with_name("migrations"), serve, projections=_PROJECTIONS)
