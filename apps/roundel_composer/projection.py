"""The composer's one projection: the list of plans, the learner's sums and the teams that worked.

It follows a busy log, so it takes only how runs end, and looks further only into those of teams.
"""

from contextlib import suppress

from roundel_composer.learner import SQL, learn
from roundel_composer.outcomes import outcome_of
from roundel_composer.saved_teams import count_use
from roundel_contracts.events import UnknownEvent
from roundel_contracts.events.erasures import Derived
from roundel_contracts.events.plans import PlanAccepted, PlanProposed, PlanRejected
from roundel_contracts.events.run import RunFailed, RunSucceeded
from roundel_contracts.records import Record
from roundel_store import eraser
from roundel_store.database import Connection, Database
from roundel_store.log import Log
from roundel_store.projections import Projection

TABLES = {"composer": ("plans", "strategy_outcomes", "saved_teams")}

_ENDINGS = (RunSucceeded.TYPE, RunFailed.TYPE)
"""The endings that count. A cancelled run says nothing about its strategy."""
_PLAN_EVENTS = (PlanProposed.TYPE, PlanAccepted.TYPE, PlanRejected.TYPE)


def composer_projection(log: Log) -> Projection:
    return Projection(log, "composer", [*_ENDINGS, *_PLAN_EVENTS], _apply)


async def erase_run(database: Database, projection: Projection, workspace: str, run: str) -> list[Derived]:
    """Erase a run's plan, which holds its task, and its saved team, which is saved again when it next succeeds."""
    await projection.catch_up()
    await database.rows(SQL["forget_teams"], workspace, run)
    if plans := await database.rows(SQL["plans_of_run"], workspace, run):
        await eraser.erase(database, [row["id"] for row in plans], ())
        await database.rows(SQL["forget_plans"], [row["id"] for row in plans])
    others = {row[key] for row in plans for key in ("run", "composer_run")} - {run, None}
    return [Derived(kind="run", id=id) for id in sorted(others)]


async def _apply(connection: Connection, records: list[Record]) -> None:
    endings = [record.stream for record in records if record.type in _ENDINGS]
    team_runs = {row["stream"] for row in await connection.fetch(SQL["runs_of_teams"], endings)}
    for record in records:
        with suppress(ValueError, UnknownEvent):
            if record.type in _PLAN_EVENTS:
                await _list_plan(connection, record)
            elif record.stream in team_runs:
                events = await connection.fetch(SQL["events_of_run"], record.stream)
                if outcome := outcome_of(record, events):
                    await learn(connection, outcome)
                    await count_use(connection, outcome)


async def _list_plan(connection: Connection, record: Record) -> None:
    match record.event().data:
        case PlanProposed(proposal=proposal):
            await connection.execute(
                SQL["add_plan"], record.stream, record.workspace, record.position, proposal.composer_run
            )
        case PlanAccepted(run=run):
            await connection.execute(SQL["decide_plan"], record.stream, "accepted", run)
        case PlanRejected():
            await connection.execute(SQL["decide_plan"], record.stream, "rejected", None)
