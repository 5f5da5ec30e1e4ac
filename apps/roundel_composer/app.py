"""Wires the composer together, as an application of the orchestrator."""

from functools import partial

from roundel_bus.responder import Handlers
from roundel_composer.commands import PlanCommands
from roundel_composer.learner import Learner
from roundel_composer.plan_streams import PlanStreams
from roundel_composer.projection import TABLES, composer_projection, erase_run
from roundel_composer.saved_teams import SavedTeamCommands, SavedTeams
from roundel_composer.templates import Templates
from roundel_contracts.requests import composer as requests
from roundel_orchestrator.apps import AppHooks, OrchestratorApp
from roundel_orchestrator.catalogs import ToolCatalog
from roundel_orchestrator.definitions.commands import DefinitionCommands
from roundel_orchestrator.definitions.pins import DefinitionPinner
from roundel_service.runtime import Runtime


def start(runtime: Runtime, editor: DefinitionCommands, catalog: ToolCatalog, pinner: DefinitionPinner) -> AppHooks:
    projection = composer_projection(runtime.log)
    saved = SavedTeams(runtime.database, projection)
    saved_commands = SavedTeamCommands(saved, editor)
    templates, plans = Templates(runtime, editor, catalog), PlanStreams(runtime.log, projection)
    learner = Learner(runtime.database, projection)
    plan_commands = PlanCommands(runtime, plans, templates, learner, pinner, editor.models)
    handlers: Handlers = {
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
        requests.StoreSavedTeam: saved_commands.store,
    }
    erase = partial(erase_run, runtime.database, projection)
    return AppHooks(handlers, projection.trail, erase, saved_commands.resolve_target)


APP = OrchestratorApp(start, projections=TABLES, encrypted=("saved_teams.definitions",))
