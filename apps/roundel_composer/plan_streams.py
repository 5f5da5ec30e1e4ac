"""Reads plans, each from its own stream."""

from dataclasses import dataclass

from roundel_contracts.access import RUNTIME
from roundel_contracts.events.plans import PlanAccepted, PlanEdited, PlanProposed, PlanRejected
from roundel_contracts.plans import NewPlan, Plan, Proposal
from roundel_contracts.records import Record
from roundel_contracts.requests.composer import GetPlan, ListPlans
from roundel_contracts.views import Page
from roundel_core.error_messages import not_found
from roundel_store.log import LAST_POSITION, PAGE_BYTES, Log, Stream
from roundel_store.projections import Projection
from roundel_store.statements import statements
from roundel_values.json_values import digest

SQL = statements(__file__)


@dataclass
class PlanState:
    first: Record
    asked: NewPlan
    proposal: Proposal
    edited_by: str | None = None
    decided_by: str | None = None
    accepted: PlanAccepted | None = None

    @property
    def digest(self) -> str:
        return digest([self.proposal.definition, self.proposal.input])[:16]

    @property
    def needs_person(self) -> bool:
        return self.proposal.confidence < self.asked.min_confidence or self.asked.review or self.edited_by is not None


class PlanStreams:
    def __init__(self, log: Log, projection: Projection) -> None:
        self._log = log
        self._projection = projection

    async def fold(self, workspace: str, id: str) -> PlanState:
        plan = None
        async for records in self._log.pages(id):
            for record in (each for each in records if each.workspace == workspace and each.payload):
                data = record.event().data
                if isinstance(data, PlanProposed):
                    plan = PlanState(record, data.asked, data.proposal)
                elif plan and isinstance(data, PlanEdited):
                    plan.proposal, plan.edited_by = data.proposal, record.actor
                elif plan and isinstance(data, PlanAccepted):
                    plan.accepted, plan.decided_by = data, RUNTIME if data.automatic else record.actor
                elif plan and isinstance(data, PlanRejected):
                    plan.decided_by = record.actor
        if plan is None:
            raise not_found("plan", id)
        return plan

    async def get(self, query: GetPlan) -> Plan:
        plan = await self.fold(query.workspace, query.id)
        run = plan.accepted.run if plan.accepted else None
        return Plan(
            **dict(plan.proposal),
            id=query.id,
            task=plan.asked.task,
            priority=plan.asked.priority,
            budget=plan.asked.budget,
            status="accepted" if plan.accepted else "rejected" if plan.decided_by else "proposed",
            needs_person=plan.needs_person,
            digest=plan.digest,
            created_by=plan.first.actor,
            created_at=plan.first.time,
            edited_by=plan.edited_by,
            decided_by=plan.decided_by,
            run=run if run and (await self._log.stream_head(Stream(query.workspace, run))).seq else None,
        )

    async def page(self, query: ListPlans) -> Page[Plan]:
        await self._projection.catch_up()
        arguments = (query.workspace, query.after or LAST_POSITION, query.status, query.limit + 1)
        rows, items, room = await self._log.database.rows(SQL["list_plans"], *arguments), list[Plan](), PAGE_BYTES
        for row in rows[: query.limit]:
            items.append(await self.get(GetPlan(workspace=query.workspace, id=row["id"])))
            if (room := room - len(items[-1].to_bytes())) < 0:
                break
        next = str(rows[len(items) - 1]["position"]) if len(rows) > len(items) else None
        return Page[Plan](items=tuple(items), next=next)
