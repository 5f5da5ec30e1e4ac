"""The requests for templates, plans, recommendations and saved teams. Any orchestrator answers them."""

from roundel_contracts.access import Caller
from roundel_contracts.models import Tier
from roundel_contracts.plans import NewPlan, Plan, PlanEdit, PlanStatus
from roundel_contracts.recommendations import Domain, Recommendation, SavedTeam, Signature
from roundel_contracts.requests import Request
from roundel_contracts.templates import Template
from roundel_contracts.views import Applied, Page


class ListTemplates(Request[Page[Template]], name="orchestrator.list_templates"):
    """The built-in templates and the workspace's own, by name."""

    workspace: str
    capability: str | None = None
    tier: Tier | None = None
    limit: int = 100
    after: str = ""


class GetTemplate(Request[Template], name="orchestrator.get_template"):
    """One template."""

    workspace: str
    name: str


class ComposePlan(Request[Plan], name="orchestrator.compose_plan"):
    """Make a plan under this id, unless it has been made."""

    caller: Caller
    id: str
    new: NewPlan


class EditPlan(Request[Plan], name="orchestrator.edit_plan"):
    """Replace the team of a plan that is not decided."""

    caller: Caller
    id: str
    edit: PlanEdit


class AcceptPlan(Request[Plan], name="orchestrator.accept_plan"):
    """Start a plan's one run."""

    caller: Caller
    id: str
    digest: str | None = None


class RejectPlan(Request[Plan], name="orchestrator.reject_plan"):
    """Reject a plan, so that it never runs."""

    caller: Caller
    id: str


class GetPlan(Request[Plan], name="orchestrator.get_plan"):
    """One plan."""

    workspace: str
    id: str


class ListPlans(Request[Page[Plan]], name="orchestrator.list_plans"):
    """Plans, newest first."""

    workspace: str
    status: PlanStatus | None = None
    limit: int = 100
    after: int = 0


class Recommend(Request[Page[Recommendation]], name="orchestrator.recommend"):
    """The best strategies for a context."""

    workspace: str
    signature: Signature
    limit: int = 3


class SearchSavedTeams(Request[Page[SavedTeam]], name="orchestrator.search_saved_teams"):
    """The teams that worked, the best match first."""

    workspace: str
    query: str = ""
    task_type: Domain | None = None
    min_success_rate: float = 0
    limit: int = 100
    after: int = 0


class GetSavedTeam(Request[SavedTeam], name="orchestrator.get_saved_team"):
    """One team that worked, with its definitions."""

    workspace: str
    id: str


class StoreSavedTeam(Request[Page[Applied]], name="orchestrator.store_saved_team"):
    """Store a team that worked as a definition, replacing none."""

    caller: Caller
    id: str
    name: str | None = None
