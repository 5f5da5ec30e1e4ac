"""Made from the OpenAPI document, so a new route is tried without anyone's remembering to."""

import re
from typing import NamedTuple

import httpx2
import pytest
from fastapi.routing import iter_route_contexts

from roundel_gateway.app import GatewayApp
from tests.support.deployment import KEY, team
from tests.support.waiting import until

LADDER = ("viewer", "reviewer", "member", "admin", "owner", "admin-key")

# What each route is meant to need, said without looking at the code. The first line that matches counts.
RULES = (
    (r"(POST|PUT|DELETE) /v1/(workspaces|projections).*|GET /v1/checkpoints.*", "admin-key"),
    (r"\w+ /v1/(keys|webhooks).*", "admin"),
    (r"(POST|PUT|DELETE) /v1/members.*", "admin"),
    (r"POST /v1/runs/import|DELETE /v1/runs/{id}", "admin"),  # These rewrite history.
    (r"POST /v1/plugins/{id}/actions/.*|GET /v1/marketplace/{id}/export", "member"),
    (r"(POST|PUT|DELETE) /v1/plugins.*|POST /v1/marketplace|DELETE /v1/marketplace/{id}", "admin"),
    (r"POST /v1/reviews/{id}/decision|DELETE /v1/grants/{id}", "reviewer"),
    (r"POST /v1/(definitions/validate|runs/{id}/tokens|search|memories/recall)|\w+ /v1/presence", "viewer"),
    (r"GET .*|POST /v1/console/links", "viewer"),
    (r".*", "member"),
)
OPEN_TO_TOKENS = {"GET /v1/runs/{id}", "GET /v1/runs/{id}/events", "GET /v1/runs/{id}/timeline"}
MARKER = "only-ours"
NOTHING = {"runs": "run_" + "0" * 22, "reviews": "rev_" + "0" * 24, "events": 2**62}


class Route(NamedTuple):
    method: str
    path: str
    operation: dict

    def __str__(self):
        return f"{self.method} {self.path}"

    @property
    def collection(self):
        """The path up to its first parameter."""
        return self.path.partition("/{")[0]

    def ask(self, http, id=None, body=None, **options):
        """About `id`, or else about something that does not exist."""
        id = id or NOTHING.get(self.collection.removeprefix("/v1/"), "nothing")
        path = re.sub(r"{\w+}", "1", re.sub(r"{\w+}", str(id), self.path, count=1))
        body = None if self.method in ("GET", "DELETE") else body or {}
        return http.request(self.method, path, json=body, **options)


@pytest.fixture(scope="module")
def document(roundel):
    return roundel.http.get("/openapi.json").json()


@pytest.fixture(scope="module")
def routes(document):
    return [Route(verb.upper(), path, it) for path, verbs in document["paths"].items() for verb, it in verbs.items()]


def meant(route):
    return next(role for pattern, role in RULES if re.fullmatch(pattern, str(route)))


def verdict(response):
    return (response.status_code, response.json()["code"]) if response.is_error else (response.status_code, None)


def least(schema, document):
    """Roughly the least value that a schema allows, so that a request gets past validation."""
    if "$ref" in schema:
        return least(document["components"]["schemas"][schema["$ref"].rpartition("/")[2]], document)
    if "anyOf" in schema or "enum" in schema:
        return schema["enum"][0] if "enum" in schema else least(schema["anyOf"][0], document)
    if schema.get("type") == "object":
        return {name: least(schema["properties"][name], document) for name in schema.get("required", ())}
    return {"integer": 1, "number": 1, "boolean": False, "array": []}.get(schema.get("type"), "word")


def test_every_route_publishes_the_role_that_it_is_meant_to_need(routes):
    assert {str(route): route.operation.get("x-role") for route in routes} == {str(r): meant(r) for r in routes}


def test_every_route_of_the_api_is_behind_the_door_and_in_the_document(routes):
    served = {
        f"{method} {it.path_format}" for it in iter_route_contexts(GatewayApp().routes) for method in it.methods or ()
    }
    assert {each for each in served if " /v1" in each} == set(map(str, routes))


@pytest.mark.parametrize(("key", "code"), [(None, "missing_key"), ("rk_made-up", "invalid_key")])
def test_no_route_answers_without_a_key(roundel, routes, key, code):
    http = roundel.http_as(key) if key else httpx2.Client(base_url=roundel.url)
    assert [str(route) for route in routes if verdict(route.ask(http)) != (401, code)] == []


@pytest.mark.parametrize("role", LADDER)
def test_a_role_gets_into_the_routes_that_are_meant_for_it_and_no_other(roundel, routes, space, role):
    http = roundel.http_as(KEY if role == "admin-key" else space.key("ada", role).key)
    verdicts = {str(route): verdict(route.ask(http, headers={"X-Workspace-Id": space.id})) for route in routes}
    above = {str(route) for route in routes if LADDER.index(meant(route)) > LADDER.index(role)}
    assert {route for route, (status, _) in verdicts.items() if status in (401, 403)} == above
    assert {route: said for route, said in verdicts.items() if said[0] >= 500} == {}


def test_no_route_lets_a_key_name_another_workspace(roundel, routes, space, new_space):
    http, theirs = roundel.http_as(space.key("ada", "owner").key), {"X-Workspace-Id": new_space().id}
    assert [str(r) for r in routes if verdict(r.ask(http, headers=theirs)) != (404, "workspace_not_found")] == []


def test_to_another_workspace_a_thing_is_as_if_it_did_not_exist(roundel, document, routes, space, new_space, site):
    space.client.members.set("first", "viewer")  # So that the marker is no thing's id, which an answer may repeat.
    ours = roundel.http_as(space.key(MARKER, "owner").key)
    space.client.definitions.apply([team({"review": MARKER}, name="ours")])
    run = space.client.runs.start("ours", MARKER).wait(60)
    until(lambda: list(space.client.reviews.list()))
    space.client.schedules.create("yearly", "ours", MARKER, cron="0 0 29 2 *")
    space.client.webhooks.create(f"{site.url}/{MARKER}", ["grant.revoked"])
    ours.post("/v1/presence", json={"run": run.id}).raise_for_status()
    end = ours.get("/v1/events?tail=true").json()["next"]
    stranger, tried = roundel.http_as(new_space().key("eve", "owner").key), set()
    for route in routes:
        content = route.operation.get("requestBody", {}).get("content", {})
        body = least(content["application/json"]["schema"], document) if "application/json" in content else None
        # Whatever our own list of such things begins with stands for the first parameter.
        listed = ours.get(route.collection) if "{" in route.path else None
        things = listed.json().get("items") if listed and listed.is_success else None
        parameter = re.search(r"{(\w+)}|$", route.path)[1]
        id = things[0].get(parameter) or things[0].get("id") if things else None
        theirs = stranger.get(route.collection).json().get("items", ()) if id else ()
        in_both = id in [each.get(parameter) or each.get("id") for each in theirs]  # As in a catalogue.
        answer = route.ask(stranger, id, body)
        if id:
            tried.add(route.collection.removeprefix("/v1/"))
            assert in_both or verdict(answer) == verdict(route.ask(stranger, None, body)), route
        assert MARKER not in answer.text, route
    assert tried >= {"runs", "reviews", "definitions", "schedules", "webhooks", "keys", "members", "events"}
    assert ours.get("/v1/events", params={"after": end}).json()["items"] == []
    assert [len(ours.get(f"/v1/{kind}").json()["items"]) for kind in ("webhooks", "presence")] == [1, 1]


def test_a_run_token_gets_into_the_routes_that_read_its_run_and_no_other(roundel, routes, space):
    run = space.client.runs.start(team({"review": "Well?"}))
    http = httpx2.Client(base_url=roundel.url, params={"token": space.client.tokens.create(run.id).token})
    statuses = {str(route): route.ask(http, run.id).status_code for route in routes}
    assert statuses == {str(route): 200 if str(route) in OPEN_TO_TOKENS else 403 for route in routes}
    assert {str(route) for route in routes if {"token": []} in route.operation.get("security", ())} == OPEN_TO_TOKENS
