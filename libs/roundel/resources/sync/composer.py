# Generated from libs/roundel/resources/composer.py by `make format`. Do not edit.
"""`client.templates`, `client.plans` and `client.saved_teams`."""

from collections.abc import Iterator, Mapping, Sequence

from pydantic import RootModel

from roundel.calls import ApiCall, IdempotentCall, idempotency_header, path
from roundel.definitions import Built, documents_of
from roundel.resources.sync.runs import Run, RunsResource
from roundel.resources.sync.transport import Transport
from roundel_contracts.base import Json
from roundel_contracts.models import Tier
from roundel_contracts.plans import DEFAULT_MIN_CONFIDENCE, Plan, PlanStatus
from roundel_contracts.recommendations import Domain, Priority, Recommendation, SavedTeam
from roundel_contracts.templates import Template
from roundel_contracts.views import Applied, Page, RunView
from roundel_values.json_values import clean_text

Document = Built | Mapping[str, Json]


def _register(agent: Document) -> ApiCall[Template]:
    document = documents_of([agent])[0]
    if not isinstance(name := document.get("name"), str):
        raise ValueError("Give the template a `name`.")
    return ApiCall("PUT", path("templates", name), Template, body=document)


def _edit(id: str, team: Document, digest: str | None) -> ApiCall[Plan]:
    document, *others = documents_of([team])
    if others:
        raise ValueError(f"A plan names only stored definitions. Store {others[0]['name']!r} first, and give its name.")
    return ApiCall("PUT", path("plans", id), Plan, body={"definition": document, "digest": digest})


def _store(id: str, name: str | None) -> ApiCall[Page[Applied]]:
    return IdempotentCall("POST", path("saved-teams", id, "/store"), Page[Applied], body={"name": name})


def _rerun(id: str, key: str | None, **body: Json) -> ApiCall[RunView]:
    return ApiCall("POST", path("saved-teams", id, "/runs"), RunView, body=body, headers=idempotency_header(key))


class TemplatesResource:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def list(self, *, capability: str | None = None, tier: Tier | None = None) -> Iterator[Template]:
        """List the built-in templates and your own, by name."""
        return self._transport.pages(
            ApiCall("GET", "/v1/templates", Page[Template], {"capability": capability, "tier": tier})
        )

    def get(self, name: str) -> Template:
        """Fetch a template."""
        return self._transport.send(ApiCall("GET", path("templates", name), Template))

    def register(self, agent: Document) -> Template:
        """Store an agent that has `capabilities`, as a template."""
        return self._transport.send(_register(agent))

    def remove(self, name: str) -> None:
        """Remove a template of your own."""
        self._transport.send(ApiCall("DELETE", path("templates", name), RootModel[None]))


class PlansResource:
    def __init__(self, transport: Transport, runs: RunsResource) -> None:
        self._transport = transport
        self._runs = runs

    def create(
        self,
        task: str,
        *,
        path: str | None = None,
        priority: Priority = "normal",
        budget: Mapping[str, Json] | None = None,
        start: bool = False,
        review: bool = False,
        min_confidence: float = DEFAULT_MIN_CONFIDENCE,
        rules: bool = False,
        idempotency_key: str | None = None,
    ) -> Plan:
        """Compose a team for a task. With `start` it runs, unless it needs a person: then its `run` is None."""
        body = {"task": task, "path": path, "priority": priority, "budget": budget, "min_confidence": min_confidence}
        flags = {"start": start, "review": review, "rules": rules}
        return self._transport.send(
            ApiCall("POST", "/v1/plans", Plan, body=body | flags, headers=idempotency_header(idempotency_key))
        )

    def list(self, *, status: PlanStatus | None = None) -> Iterator[Plan]:
        """List plans, newest first."""
        return self._transport.pages(ApiCall("GET", "/v1/plans", Page[Plan], {"status": status}))

    def get(self, id: str) -> Plan:
        """Fetch a plan."""
        return self._transport.send(ApiCall("GET", path("plans", id), Plan))

    def edit(self, id: str, team: Document, *, digest: str | None = None) -> Plan:
        """Replace a plan's team. With the `digest` that you saw, refused if someone has edited the plan since."""
        return self._transport.send(_edit(id, team, digest))

    def accept(self, id: str, *, digest: str | None = None) -> Run:
        """Start a plan's one run. With the `digest` that you saw, refused if someone has edited the plan since."""
        plan = self._transport.send(ApiCall("POST", path("plans", id, "/accept"), Plan, body={"digest": digest}))
        return self._runs.get(str(plan.run))

    def reject(self, id: str) -> Plan:
        """Reject a plan, so that it never runs."""
        return self._transport.send(ApiCall("POST", path("plans", id, "/reject"), Plan))

    def recommend(self, task_type: Domain = "general", **context: int | str) -> Iterator[Recommendation]:
        """Recommend three strategies. `context` takes `team_size`, `conditions`, `nesting`, `priority`, `agents`."""
        query = {"task_type": task_type, **context}
        return self._transport.pages(ApiCall("GET", "/v1/recommendations", Page[Recommendation], query))


class SavedTeamsResource:
    def __init__(self, transport: Transport, runs: RunsResource) -> None:
        self._transport = transport
        self._runs = runs

    def search(
        self, query: str = "", *, task_type: Domain | None = None, min_success_rate: float = 0
    ) -> Iterator[SavedTeam]:
        """Search the teams that worked, the best match first."""
        filters = {"query": clean_text(query), "task_type": task_type, "min_success_rate": min_success_rate}
        return self._transport.pages(ApiCall("GET", "/v1/saved-teams", Page[SavedTeam], filters))

    def get(self, id: str) -> SavedTeam:
        """Fetch a saved team."""
        return self._transport.send(ApiCall("GET", path("saved-teams", id), SavedTeam))

    def store(self, id: str, name: str | None = None) -> Sequence[Applied]:
        """Store a saved team as a definition, with those that it names and the workspace lacks. Replaces none."""
        return self._transport.send(_store(id, name)).items

    def run(
        self,
        id: str,
        input: Json = None,
        *,
        budget: Mapping[str, Json] | None = None,
        idempotency_key: str | None = None,
    ) -> Run:
        """Run a saved team again, as it was saved."""
        started = self._transport.send(_rerun(id, idempotency_key, input=input, budget=budget))
        return self._runs.get(started.id)
