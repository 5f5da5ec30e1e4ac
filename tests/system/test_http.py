"""The HTTP API of one `roundel dev`."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from jsonschema import Draft202012Validator

from proto.generate import events as event_schema
from roundel import ApiError, AsyncClient, RunFailed
from tests.support.deployment import KEY, agent, call, script, team
from tests.support.waiting import until

CONFIGURATION = {
    "models": {
        "default": script([call("echo", value=1)], "Done."),
        "slow": script("Late.", delay=600),
    },
    "secrets": ["PAYMENTS_KEY"],
    "permissions": {"tools": {"send_email": "allow", "pay": "deny"}},
}
SUPPORT = "---\nname: support\ntools: echo\n---\nYou help."
NO_RUN, NO_REVIEW = "run_" + "0" * 22, "rev_" + "0" * 24


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    roundel = deploy_for_module(
        "dev",
        configuration=CONFIGURATION,
        files={"agents/support.md": SUPPORT},
        environment={"PAYMENTS_KEY": "sk_live_1"},
    )
    yield roundel
    assert roundel.logged("error") == []


def problem(response, status, code):
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json"), (
        response.text
    )
    assert (response.json()["code"], response.json()["status"]) == (code, status)
    return response.json()["detail"]


def test_an_agent_runs_and_its_state_can_be_had_at_any_event(roundel):
    started = roundel.http.post("/v1/runs", json={"target": "support", "input": "Hi", "metadata": {"ticket": 7}})
    assert (started.status_code, started.json()["status"]) == (201, "running")
    run = roundel.http.get(started.headers["location"], params={"wait": 30}).json()
    assert (run["status"], run["output"], run["metadata"], run["started_by"]) == (
        "succeeded",
        "Done.",
        {"ticket": 7},
        "admin",
    )
    states = [roundel.client.runs.get(run["id"], at=seq) for seq in range(1, run["seq"] + 1)]
    assert [state.status for state in states] == ["running"] * 9 + ["succeeded"]
    assert [len(state.steps) for state in states[:2]] == [0, 1]
    assert "10 events" in problem(roundel.http.get(f"/v1/runs/{run['id']}?at=11"), 422, "invalid_request")


def test_events_are_cloudevents_that_fit_the_published_schema_and_carry_the_callers_trace(roundel):
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    body = {"definition": team({"agent": "support"}, {"review": "Well?"})}
    run = roundel.client.runs.get(
        roundel.http.post("/v1/runs", json=body, headers={"traceparent": f"00-{trace}-00f067aa0ba902b7-01"}).json()[
            "id"
        ]
    )
    roundel.client.reviews.decide(roundel.pending(run)[0].id, "approve")
    events = roundel.events(roundel.ended(run))
    validator = Draft202012Validator(event_schema())
    for event in events:
        validator.validate(event)
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert {event["traceparent"][3:35] for event in events} == {trace}


def test_a_timeline_is_paged_filtered_and_masked(roundel):
    run = roundel.run(team(call("echo", "a", value={"password": "hunter2"}), call("echo", "ab")))
    frames = list(run.timeline(step="team/a", type="tool.*"))
    assert [(frame.input, frame.output) for frame in frames] == [
        ({"value": {"password": "***"}}, None),
        (None, {"password": "***"}),
    ]
    assert "hunter2" not in roundel.http.get(f"/v1/runs/{run.id}/timeline").text
    page = roundel.http.get(f"/v1/runs/{run.id}/timeline?limit=2&after=1").json()
    assert ([frame["seq"] for frame in page["items"]], page["next"]) == ([2, 3], "3")


def test_the_prompt_behind_a_model_request_is_rebuilt(roundel):
    run = roundel.run("support", "Hi")
    prompt = roundel.http.get(f"/v1/runs/{run.id}/prompts/{roundel.events(run, 'model.requested')[1]['seq']}").json()
    assert (prompt["system"], [tool["name"] for tool in prompt["tools"]]) == ("You help.", ["echo"])
    assert [(message["role"], message["text"]) for message in prompt["messages"]] == [
        ("user", "Hi"),
        ("assistant", ""),
        ("tool", "1"),
    ]
    problem(roundel.http.get(f"/v1/runs/{run.id}/prompts/1"), 404, "prompt_not_found")


def test_runs_are_listed_newest_first_as_soon_as_they_start(roundel):
    waits = team({"review": "Well?"}, name="listed")
    ids = [roundel.client.runs.start(waits, n).id for n in range(3)]
    roundel.client.runs.get(ids[1]).cancel()
    first = roundel.http.get("/v1/runs?target=listed&limit=2").json()
    second = roundel.http.get(f"/v1/runs?target=listed&limit=2&after={first['next']}").json()
    listed = [(run["id"], run["status"], run["input"]) for run in first["items"] + second["items"]]
    assert listed == [(ids[2], "waiting", 2), (ids[1], "cancelled", 1), (ids[0], "waiting", 0)]
    assert (second["next"], "steps" in first["items"][0]) == (None, False)
    assert [run.id for run in roundel.client.runs.list(target="listed", status="cancelled")] == [ids[1]]


def test_one_idempotency_key_starts_one_run_whichever_shards_it_reaches(roundel):
    def start(input):
        body = {"definition": team(call("send_email", to="once")), "input": input}
        return roundel.http.post("/v1/runs", json=body, headers={"Idempotency-Key": "order 7"})

    with ThreadPoolExecutor(10) as pool:
        (id,) = {response.json()["id"] for response in pool.map(start, ["same"] * 10)}
    roundel.client.runs.get(id).result(30)
    assert sum(entry["arguments"] == {"to": "once"} for entry in roundel.ledger()) == 1
    assert id in problem(start("other"), 409, "idempotency_key_reused")


def test_a_step_is_retried_and_a_step_that_outruns_its_time_is_stopped(roundel):
    run = roundel.run(team({**call("flaky", failures=1), "retries": 1}))
    assert (run.output, [retry.error.message for retry in run.retries]) == ("worked", ["ConnectionError: try again"])
    with pytest.raises(RunFailed, match="timeout"):
        roundel.client.runs.start(agent("slow", timeout_seconds=0.2)).result(30)


def test_cancel_reaches_a_model_call_and_a_running_tool(roundel):
    roundel.client.definitions.apply([agent("slow", name="slow")])
    run = roundel.client.runs.start(team({"agent": "slow"}, call("look_async", gate="never"), strategy="parallel"))
    until(lambda: roundel.ledger(run))
    assert run.cancel().status == "cancelled"
    until(lambda: roundel.ledger(run, "look_async stopped"))
    problem(roundel.http.post(f"/v1/runs/{run.id}/cancel"), 409, "run_ended")


def test_a_denied_tool_does_not_run_and_a_secret_does_not_reach_the_log(roundel):
    denied, leaky = roundel.run(team(call("pay"))), roundel.run(team(call("misbehave", how="leak")))
    assert (denied.error.code, roundel.ledger(denied)) == ("denied", [])
    assert leaky.error.message == "RuntimeError: refused ***"
    (line,) = [entry for entry in roundel.logged("warning") if entry.get("run") == leaky.id]
    assert (line["step"], line["trace_id"]) == ("team/misbehave", roundel.events(leaky)[0]["traceparent"][3:35])
    assert "sk_live_1" not in json.dumps([line, roundel.events(leaky)])


def test_definitions_have_versions_and_cannot_be_deleted_while_in_use(roundel):
    http, inner = roundel.http, team(call("echo"), name="inner")
    versions = [http.put("/v1/definitions/inner", json=inner | {"description": d}).json()["version"] for d in "aab"]
    assert versions == [1, 1, 2]
    http.put("/v1/definitions/outer", json={"strategy": "sequential", "members": [{"team": "inner"}]})
    cycle = http.put("/v1/definitions/inner", json=team({"team": "outer"}, name="inner"))
    assert "inner → outer → inner" in problem(cycle, 422, "invalid_definition")
    assert "used by outer" in problem(http.delete("/v1/definitions/inner"), 409, "definition_in_use")
    assert roundel.events(roundel.run("outer"))[0]["data"]["versions"] == {"outer": 1, "inner": 2}
    assert [http.delete(f"/v1/definitions/{name}").status_code for name in ("outer", "inner", "inner")] == [
        204,
        204,
        404,
    ]
    problem(http.post("/v1/runs", json={"target": "outer"}), 404, "definition_not_found")
    assert [
        each["definition"]["description"] for each in http.get("/v1/definitions/inner/versions").json()["items"]
    ] == ["a", "b"]
    assert http.put("/v1/definitions/inner", json=inner).json()["version"] == 3


def test_a_definition_is_validated_without_being_stored(roundel):
    found = roundel.http.post("/v1/definitions/validate", json=team({"agent": "suport"}, retrys=1)).json()
    assert (found["valid"], [flaw["field"] for flaw in found["errors"]]) == (False, ["retrys", "members[0].agent"])


@pytest.mark.parametrize(
    ("body", "status", "code", "words"),
    [
        (b'{"target": ', 400, "malformed_json", "line 1 column 12"),
        (b"\xff\xfe\xfd", 400, "malformed_json", "not JSON"),
        (b'{"target": "support", "input": NaN}', 400, "malformed_json", "NaN"),
        (b'{"input": ' + b"[" * 64 + b"]" * 64 + b"}", 400, "body_too_deep", "64 levels"),
        (b"[" * 200_000, 400, "body_too_deep", "64 levels"),
        (b'{"input": "' + b"x" * 9_000_000 + b'"}', 413, "body_too_large", "8388608"),
        (b"", 422, "invalid_request", "Send a JSON body"),
        (b"[]", 422, "invalid_request", "keys with values"),
        (b"{}", 422, "invalid_request", "either `target` or `definition`"),
        (b'{"targte": "support"}', 422, "invalid_request", "targte: There is no key 'targte'. Did you mean 'target'?"),
        (b'{"target": "a.b *"}', 422, "invalid_request", "target: Use 1 to 64"),
        (b'{"target": "suport"}', 404, "definition_not_found", "Did you mean 'support'?"),
        (
            b'{"definition": {"members": 7, "\\ud800\\u0000": 1}}',
            422,
            "invalid_definition",
            "definition.members: Give a list",
        ),
        (b'{"definition": {"kind": {}}}', 422, "invalid_definition", "definition.kind"),
        (b'{"definition": {"prompt": "' + b"x" * 1_100_000 + b'"}}', 422, "invalid_definition", "1048576 bytes"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_body_gets_a_problem_document(roundel, body, status, code, words):
    assert words in problem(roundel.http.post("/v1/runs", content=body), status, code)


def test_a_body_that_is_too_large_is_refused_even_if_it_does_not_say_so(roundel):
    problem(roundel.http.post("/v1/runs", content=(b" " * 100_000 for _ in range(90))), 413, "body_too_large")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_is_read_however_it_was_saved(roundel, encoding):
    response = roundel.http.post("/v1/runs", content='{"target": "support", "input": "é"}'.encode(encoding))
    assert response.json()["input"] == "é"


@pytest.mark.parametrize(
    ("path", "status", "code"),
    [
        (f"/v1/runs/{NO_RUN}", 404, "run_not_found"),
        (f"/v1/runs/{NO_RUN}/events", 404, "run_not_found"),
        ("/v1/runs/a%00b%20*/timeline", 404, "run_not_found"),
        ("/v1/runs/definitions_default/events", 404, "run_not_found"),
        (f"/v1/reviews/{NO_REVIEW}", 404, "review_not_found"),
        ("/v1/definitions/%00", 404, "definition_not_found"),
        ("/v1/events/99999999999999999999999", 404, "event_not_found"),
        ("/v1/runs?status=nope", 422, "invalid_request"),
        ("/v1/runs?target=%00", 422, "invalid_request"),
        ("/v1/runs?stauts=failed", 422, "invalid_request"),
        ("/v1/runs?limit=0", 422, "invalid_request"),
        ("/v1/events?after=99999999999999999999999", 422, "invalid_request"),
        (f"/v1/runs/{NO_RUN}?wait=nan", 422, "invalid_request"),
        ("/v1/nothing", 404, "route_not_found"),
        (f"/v1/runs/{NO_RUN}/cancel", 405, "method_not_allowed"),
    ],
)
def test_a_bad_path_or_query_gets_a_problem_document(roundel, path, status, code):
    problem(roundel.http.get(path), status, code)


@pytest.mark.parametrize("header", [None, "Bearer", "Bearer wrong", "Bearer rk_wrong", f"Basic {KEY}", b"Bearer \xe9"])
def test_a_missing_or_wrong_key_gets_401_before_the_body_is_looked_at(roundel, header):
    response = httpx2.post(f"{roundel.url}/v1/runs", content=b"{", headers={"Authorization": header} if header else {})
    assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/metrics", "/openapi.json", "/docs"])
def test_some_routes_need_no_key(roundel, path):
    assert httpx2.get(roundel.url + path, timeout=60).status_code == 200


def test_a_key_may_do_what_its_role_allows_until_it_is_revoked(roundel):
    review = roundel.pending(roundel.client.runs.start(team({"review": "Well?"})))[0]
    viewer, reviewer, admin = roundel.key("viewer"), roundel.key("reviewer", "grace"), roundel.key("admin")
    as_viewer, as_reviewer = roundel.http_as(viewer["key"]), roundel.http_as(reviewer["key"])
    decision = f"/v1/reviews/{review.id}/decision"
    problem(as_viewer.post(decision, json={"decision": "approve"}), 403, "forbidden")
    problem(as_reviewer.post("/v1/runs", json={"target": "support"}), 403, "forbidden")
    problem(roundel.http_as(admin["key"]).post("/v1/keys", json={"principal": "me", "role": "owner"}), 403, "forbidden")
    problem(as_reviewer.post(decision, json={"decision": "approve", "principal": "boss"}), 422, "invalid_request")
    assert as_reviewer.post(decision, json={"decision": "approve"}).json()["votes"][0]["principal"] == "grace"
    assert roundel.http.delete(f"/v1/keys/{viewer['id']}").status_code == 204
    problem(as_viewer.get("/v1/runs"), 401, "invalid_key")
    expired = roundel.key("viewer", expires_at="2001-01-01T00:00:00Z")
    problem(roundel.http_as(expired["key"]).get("/v1/runs"), 401, "invalid_key")
    assert (
        reviewer["key"] not in roundel.http.get("/v1/keys").text + roundel.http.get("/v1/events?type=workspace.*").text
    )


@pytest.mark.parametrize(
    "odd",
    [
        {"expires_at": "9999-12-31T23:59:59-05:00"},
        {"expires_at": "0001-01-01T00:00:00+14:00"},
        {"principal": "roundel"},
    ],
)
def test_a_key_that_could_not_be_kept_or_told_apart_is_refused(roundel, odd):
    problem(roundel.http.post("/v1/keys", json={"principal": "ada", **odd}), 422, "invalid_request")
    assert (
        roundel.http_as(roundel.key("viewer", expires_at="9999-12-31T23:59:59.999999Z")["key"])
        .get("/v1/runs")
        .is_success
    )


def test_another_workspaces_objects_are_not_found(roundel):
    run = roundel.client.runs.start(team({"review": "Well?"}))
    review = roundel.pending(run)[0]
    assert [roundel.http.post("/v1/workspaces", json={"id": "acme"}).status_code for _ in range(2)] == [201, 409]
    acme = roundel.http_as(roundel.key("owner", workspace="acme")["key"])
    paths = [f"runs/{run.id}{rest}" for rest in ("", "/events", "/timeline", "/prompts/1")]
    paths += [f"reviews/{review.id}", "definitions/support", f"events/{roundel.events(run)[0]['position']}"]
    assert {acme.get(f"/v1/{path}").status_code for path in paths} == {404}
    assert acme.post(f"/v1/runs/{run.id}/cancel").status_code == 404
    assert acme.post(f"/v1/reviews/{review.id}/decision", json={"decision": "approve"}).status_code == 404
    problem(acme.get("/v1/runs", headers={"X-Workspace-Id": "default"}), 404, "workspace_not_found")
    problem(acme.get("/v1/events?workspace=*"), 403, "forbidden")
    assert acme.get("/v1/runs").json()["items"] == acme.get("/v1/reviews").json()["items"] == []
    assert {event["workspace"] for event in acme.get("/v1/events").json()["items"]} == {"acme"}
    everywhere = roundel.http.get("/v1/events?workspace=*&type=workspace.*,definition.*").json()["items"]
    assert {event["workspace"] for event in everywhere} == {"acme", "default"}


async def test_the_async_client_does_what_the_sync_one_does(roundel):
    async with AsyncClient(roundel.url, KEY) as client:
        run = await client.runs.start(team(call("echo", value="draft"), {"review": "Well?"}))
        async for event in run.events():
            if event.type == "review.requested":
                await client.reviews.decide(event.data["id"], "modify", value="final")
        assert (event.type, await run.result()) == ("run.succeeded", "final")
        assert [frame.decision async for frame in run.timeline(type="review.decided")] == ["modify"]
        assert (await anext(client.runs.list())).id == run.id
        with pytest.raises(ApiError) as refused:
            await run.cancel()
        assert refused.value.code == "run_ended"
