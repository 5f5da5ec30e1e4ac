"""The cron and event triggers of the stored workflows, as a projection of `definition.` events."""

from hashlib import sha256

from roundel_contracts.base import Contract, Instant
from roundel_contracts.definitions import Node, trigger_of
from roundel_contracts.events.workspace import DefinitionDeleted, DefinitionStored, TriggerRetired
from roundel_contracts.ids import SHARDS
from roundel_contracts.records import Record
from roundel_contracts.schedules import OF_WORKFLOW
from roundel_orchestrator.triggers.schedule_state import shard_of_schedule, stream_of
from roundel_store.database import Connection
from roundel_store.encryption import encrypt
from roundel_store.statements import statements

SQL = statements(__file__)


class Trigger(Contract):
    """The cron or event trigger of one version of a workflow."""

    workflow: str
    version: int
    node: Node
    stored_at: Instant
    stored_by: str
    via: str | None


def stream_of_trigger(workspace: str, workflow: str) -> str:
    return f"trigger_{sha256(f'trigger {workspace} {workflow}'.encode()).hexdigest()[:24]}"


def shard_of_trigger(stream: str) -> int:
    return int(stream.removeprefix("trigger_")[:2], 16) % SHARDS


async def apply_definition_events(connection: Connection, records: list[Record]) -> None:
    for record in records:
        match data := record.event().data:
            case DefinitionStored():
                if (trigger := _trigger(record, data)) or data.version > 1:
                    await _replace_trigger(connection, record, data.definition.name, trigger)
            case DefinitionDeleted() | TriggerRetired():
                await _replace_trigger(connection, record, data.name, None)


def _trigger(record: Record, data: DefinitionStored) -> Trigger | None:
    if (node := trigger_of(data.definition)) is None:
        return None
    by, name = record.actor.removesuffix(f" via {data.via}") if data.via else record.actor, data.definition.name
    return Trigger(workflow=name, version=data.version, node=node, stored_at=record.time, stored_by=by, via=data.via)


async def _replace_trigger(connection: Connection, record: Record, name: str, trigger: Trigger | None) -> None:
    workspace = record.workspace
    schedule, stream = stream_of(workspace, OF_WORKFLOW + name), stream_of_trigger(workspace, name)
    await connection.execute(SQL["drop_cron_trigger"], schedule)
    if trigger and trigger.node.started_by == "cron":
        place = (schedule, workspace, shard_of_schedule(schedule))
        await connection.execute(SQL["add_cron_trigger"], *place, trigger.version, encrypt(trigger.to_bytes()))
    if trigger and trigger.node.started_by == "event":
        place = (stream, workspace, shard_of_trigger(stream))
        await connection.execute(SQL["add_event_trigger"], *place, record.position, encrypt(trigger.to_bytes()))
    else:
        await connection.execute(SQL["drop_event_triggers"], stream)
