"""Wires the composer together."""

from roundel_bus.answering import Handlers
from roundel_contracts.requests import composer as requests
from roundel_orchestrator.composer.learner import Learner
from roundel_orchestrator.composer.plan_streams import PlanStreams
from roundel_orchestrator.composer.planning import Planning
from roundel_orchestrator.composer.saved_teams import SavedTeams
from roundel_orchestrator.composer.storing import Storing
from roundel_orchestrator.composer.templates import Templates
from roundel_orchestrator.definitions.catalogue import Catalogue
from roundel_orchestrator.definitions.editing import Editor
from roundel_orchestrator.definitions.pinning import Pinner
from roundel_service.runtime import Runtime
from roundel_store.projections import Projection


def composer_handlers(
    runtime: Runtime, projection: Projection, editor: Editor, catalogue: Catalogue, pinner: Pinner, saved: SavedTeams
) -> Handlers:
    templates, plans = Templates(runtime, editor, catalogue), PlanStreams(runtime.log, projection)
    learner = Learner(runtime.database, projection)
    planning = Planning(runtime, plans, templates, learner, pinner, editor.equipment)
    return {
        requests.ListTemplates: templates.page,
        requests.GetTemplate: templates.get,
        requests.ComposePlan: planning.compose,
        requests.EditPlan: planning.edit,
        requests.AcceptPlan: planning.accept,
        requests.RejectPlan: planning.reject,
        requests.GetPlan: plans.get,
        requests.ListPlans: plans.page,
        requests.Recommend: learner.recommend,
        requests.SearchSavedTeams: saved.search,
        requests.GetSavedTeam: saved.get,
        requests.StoreSavedTeam: Storing(saved, editor).store,
    }
