"""The commands that compose, edit, accept and reject plans.

A plan's run id is derived from the plan's id, and the acceptance is committed first, so a plan runs at most once.
"""

from dataclasses import replace

from roundel_composer.learner import Learner
from roundel_composer.model_analysis import UnusableAnswer, analyze_with_model
from roundel_composer.plan_streams import PlanState, PlanStreams
from roundel_composer.proposals import Proposer
from roundel_composer.task_analysis import analyze_task
from roundel_composer.templates import Templates, TemplateSet
from roundel_contracts.access import Caller
from roundel_contracts.base import Json
from roundel_contracts.definitions import Team
from roundel_contracts.events import Payload
from roundel_contracts.events.plans import PlanAccepted, PlanEdited, PlanProposed, PlanRejected
from roundel_contracts.ids import run_of_plan
from roundel_contracts.plans import NewPlan, Plan, Proposal
from roundel_contracts.problems import Flaw, Refused
from roundel_contracts.recommendations import Domain, Priority
from roundel_contracts.records import Head
from roundel_contracts.requests import StartRun
from roundel_contracts.requests.composer import AcceptPlan, ComposePlan, EditPlan, GetPlan, RejectPlan
from roundel_contracts.views import NewRun
from roundel_core.error_messages import invalid
from roundel_orchestrator.catalogs import ModelCatalog
from roundel_orchestrator.definitions.pins import DefinitionPinner
from roundel_service.runtime import Runtime
from roundel_store.log import Stream
from roundel_values.json_values import shorten

MAX_EDITS = 50


class PlanCommands:
    """Handles the requests that compose, edit, accept and reject plans."""

    def __init__(
        self,
        runtime: Runtime,
        plans: PlanStreams,
        templates: Templates,
        learner: Learner,
        pinner: DefinitionPinner,
        models: ModelCatalog,
    ) -> None:
        self._runtime = runtime
        self._plans = plans
        self._templates = templates
        self._learner = learner
        self._pinner = pinner
        self._models = models

    async def compose(self, command: ComposePlan) -> Plan:
        caller, id = command.caller, command.id
        scrubbed = self._runtime.scrubber().value({"task": command.new.task, "path": command.new.path})
        new = command.new.model_copy(update=scrubbed)
        if not (await self._runtime.log.stream_head(Stream(caller.workspace, id))).seq:
            proposed = PlanProposed(asked=new, proposal=await self._propose(caller, id, new))

            async def decide(head: Head) -> tuple[list[Payload], None]:
                return [] if head.seq else [proposed], None

            await self._runtime.transact(id, caller, decide)
        elif (await self._runtime.log.read_each([(id, 1)]))[0].payload is None:
            detail = f"This Idempotency-Key made {id}, which was erased with its run. Nothing was started."
            raise Refused(409, "run_erased", detail)
        plan = await self._plans.fold(caller.workspace, id)
        if plan.asked != new:
            detail = f"This Idempotency-Key made {id} with another body. Use a new key for a new plan."
            raise Refused(409, "idempotency_key_reused", detail)
        if new.start and not plan.needs_person and (plan.accepted or not plan.decided_by):
            return await self.accept(AcceptPlan(caller=caller, id=id, digest=plan.digest), automatic=True)
        return await self._plans.get(GetPlan(workspace=caller.workspace, id=id))

    async def edit(self, command: EditPlan) -> Plan:
        caller, id = command.caller, command.id

        async def decide(head: Head) -> tuple[list[Payload], None]:
            plan = await self._plans.fold(caller.workspace, id)
            _require_open(plan)
            _require_unchanged(plan, command.edit.digest)
            if head.seq > MAX_EDITS:
                raise Refused(409, "too_many_edits", f"A plan can be edited {MAX_EDITS} times. Make a new one.")
            document = {"name": plan.proposal.definition["name"], **command.edit.definition}
            team = await self._checked(caller.workspace, self._runtime.scrubber().value(document))
            available = await self._templates.available(caller.workspace)
            proposer = await self._proposer(caller.workspace, available, plan.proposal.domain, plan.asked.priority)
            revised = proposer.revise(plan.proposal, team)
            return [] if revised.definition == plan.proposal.definition else [PlanEdited(proposal=revised)], None

        await self._runtime.transact(id, caller, decide)
        return await self._plans.get(GetPlan(workspace=caller.workspace, id=id))

    async def accept(self, command: AcceptPlan, *, automatic: bool = False) -> Plan:
        """Accept a plan and start its run. A repeat records nothing, and starts the run if the first could not."""
        caller, id = command.caller, command.id

        async def decide(head: Head) -> tuple[list[Payload], tuple[PlanState, PlanAccepted]]:
            plan = await self._plans.fold(caller.workspace, id)
            _require_unchanged(plan, command.digest)
            if plan.accepted:
                return [], (plan, plan.accepted)
            _require_open(plan)
            await self._checked(caller.workspace, plan.proposal.definition)  # What cannot start can still be edited.
            run = run_of_plan(id, "run")
            accepted = PlanAccepted(run=run, started_by=caller.principal, via=caller.via, automatic=automatic)
            return [accepted], (plan, accepted)

        plan, accepted = await self._runtime.transact(id, caller, decide)
        if not (await self._runtime.log.stream_head(Stream(caller.workspace, accepted.run))).seq:
            proposal = plan.proposal
            metadata = {"plan": id, "task_type": proposal.domain, "priority": plan.asked.priority}
            new = NewRun(
                definition=proposal.definition, input=proposal.input, metadata=metadata, budget=plan.asked.budget
            )
            starter = caller.model_copy(update={"principal": accepted.started_by, "via": accepted.via})
            try:
                await self._runtime.asker.ask(StartRun(run=accepted.run, caller=starter, new=new), patience=2)
            except Refused as refused:
                detail = f"{refused.problem.detail} The plan is accepted. To start it: roundel plans accept {id}"
                raise Refused.of(refused.problem.model_copy(update={"detail": detail})) from None
        return await self._plans.get(GetPlan(workspace=caller.workspace, id=id))

    async def reject(self, command: RejectPlan) -> Plan:
        caller, id = command.caller, command.id

        async def decide(head: Head) -> tuple[list[Payload], None]:
            _require_open(await self._plans.fold(caller.workspace, id))
            return [PlanRejected()], None

        await self._runtime.transact(id, caller, decide)
        return await self._plans.get(GetPlan(workspace=caller.workspace, id=id))

    async def _propose(self, caller: Caller, id: str, new: NewPlan) -> Proposal:
        available = await self._templates.available(caller.workspace)
        ours = {each for it in available.templates.values() if it.built_in for each in it.capabilities}
        theirs = {each for it in available.usable.values() if it.definition.capabilities for each in it.capabilities}
        analysis, run = analyze_task(new.task, theirs - ours), None
        if available.usable and not new.rules and not {"capable", "default"}.isdisjoint(available.context.models):
            run = run_of_plan(id, "composer")
            try:
                analysis = await analyze_with_model(self._runtime, caller, run, id, new.task, available)
            except UnusableAnswer as error:
                why = f"The model gave no valid plan, so the rules made this one. {shorten(str(error), 300)}"
                analysis = replace(analysis, reasons=(why, *analysis.reasons))
        proposer = await self._proposer(caller.workspace, available, analysis.domain, new.priority)
        proposal = proposer.propose(new, analysis, run)
        await self._checked(caller.workspace, proposal.definition)
        return proposal

    async def _proposer(self, workspace: str, available: TemplateSet, domain: Domain, priority: Priority) -> Proposer:
        return Proposer(available, await self._learner.counts(workspace, domain), self._models.pool.models, priority)

    async def _checked(self, workspace: str, document: dict[str, Json]) -> Team:
        start = await self._pinner.start_of(workspace, NewRun(definition=document))
        if not isinstance(team := start.definitions[start.target], Team):
            raise invalid("invalid_definition", [Flaw.at(("definition",), "A plan is a team. Give it `members`.")])
        return team


def _require_open(plan: PlanState) -> None:
    if plan.decided_by:
        what = "accepted" if plan.accepted else "rejected"
        raise Refused(409, "plan_decided", f"This plan was {what} by {plan.decided_by}. Make a new one.")


def _require_unchanged(plan: PlanState, seen: str | None) -> None:
    if seen not in (None, plan.digest):
        raise Refused(409, "stale_digest", "This plan is not as you saw it. Look at it again.")
