"""Wires the composer together."""

from roundel_bus.answering import Handlers
from roundel_contracts.requests import composer as requests
from roundel_orchestrator.composer.commands import PlanCommands
from roundel_orchestrator.composer.learner import Learner
from roundel_orchestrator.composer.plan_streams import PlanStreams
from roundel_orchestrator.composer.saved_team_commands import SavedTeamCommands
from roundel_orchestrator.composer.saved_teams import SavedTeams
from roundel_orchestrator.composer.templates import Templates
from roundel_orchestrator.definitions.commands import DefinitionCommands
from roundel_orchestrator.definitions.pins import DefinitionPinner
from roundel_orchestrator.definitions.tool_catalog import ToolCatalog
from roundel_service.runtime import Runtime
from roundel_store.projections import Projection


def composer_handlers(
    runtime: Runtime,
    projection: Projection,
    editor: DefinitionCommands,
    catalog: ToolCatalog,
    pinner: DefinitionPinner,
    saved: SavedTeams,
) -> Handlers:
    templates, plans = Templates(runtime, editor, catalog), PlanStreams(runtime.log, projection)
    learner = Learner(runtime.database, projection)
    plan_commands = PlanCommands(runtime, plans, templates, learner, pinner, editor.extensions)
    return {
        requests.ListTemplates: templates.page,
        requests.GetTemplate: templates.get,
        requests.ComposePlan: plan_commands.compose,
        requests.EditPlan: plan_commands.edit,
        requests.AcceptPlan: plan_commands.accept,
        requests.RejectPlan: plan_commands.reject,
        requests.GetPlan: plans.get,
        requests.ListPlans: plans.page,
        requests.Recommend: learner.recommend,
        requests.SearchSavedTeams: saved.search,
        requests.GetSavedTeam: saved.get,
        requests.StoreSavedTeam: SavedTeamCommands(saved, editor).store,
    }
