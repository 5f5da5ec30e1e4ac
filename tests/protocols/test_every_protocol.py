"""What holds for every protocol, over plain HTTP. The other files here use the real clients, and take longer."""

import copy
import json
from collections.abc import Callable
from typing import NamedTuple

import httpx2
import pytest

from roundel_project.validation import validate
from tests.protocols.shop import DEFINITIONS, done, review_about, runs_about, unique
from tests.support.deployment import KEY
from tests.support.waiting import until


class Protocol(NamedTuple):
    path: str
    body: Callable
    error: Callable
    """The message of an error in the protocol's own form."""

    def send(self, roundel, key, text="hi", name="mailer", headers=None, **content):
        headers = {"Authorization": f"Bearer {key}", "Accept": "application/json, text/event-stream", **(headers or {})}
        content = content or {"json": self.body(name, text)}
        return HTTP.post(roundel.url + self.path.format(name), headers=headers, **content)


def json_rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def json_rpc_error(body):
    return body["jsonrpc"] == "2.0" and -32768 <= body["error"]["code"] <= -32000 and body["error"]["message"]


HTTP = httpx2.Client(timeout=60, headers={"A2A-Version": "1.0"})
PROTOCOLS = {
    "openai": Protocol(
        "/openai/v1/chat/completions",
        lambda name, text: {"model": name, "messages": [{"role": "user", "content": text}]},
        lambda body: body["error"]["type"] and body["error"]["message"],
    ),
    "mcp": Protocol(
        "/mcp",
        lambda name, text: json_rpc("tools/call", name=name, arguments={"input": text}),
        json_rpc_error,
    ),
    "ag-ui": Protocol(
        "/ag-ui/{}",
        lambda name, text: {"threadId": text, "runId": "1", "messages": [{"id": "1", "role": "user", "content": text}]},
        lambda body: body["type"] == "RUN_ERROR" and body["message"],
    ),
    "a2a": Protocol(
        "/a2a/{}",
        lambda name, text: json_rpc(
            "SendMessage", message={"messageId": text, "role": "ROLE_USER", "parts": [{"text": text}]}
        ),
        json_rpc_error,
    ),
}


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return PROTOCOLS[request.param]


def test_a_request_is_a_run_of_its_key(roundel, key, protocol):
    to = unique()
    assert f"sent to {to}" in protocol.send(roundel, key, to).text
    (run,) = runs_about(roundel, to)
    assert (run.started_by, PROTOCOLS[run.metadata["protocol"]], len(done(roundel, to))) == ("ada", protocol, 1)


def test_a_built_in_definition_is_served(roundel, key, protocol):
    assert f"You said: {(word := unique())}" in protocol.send(roundel, key, word, "synthesizer").text


def test_it_takes_a_members_key_and_an_exposed_name(roundel, key, protocol):
    word = unique()
    refused = protocol.send(roundel, "rk_wrong", word)
    assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert "key" in protocol.error(refused.json())
    assert "needs the role member" in protocol.send(roundel, roundel.key("reviewer", "rae")["key"], word).text
    for name in ("hidden", "absent"):
        assert "is exposed in this workspace" in protocol.send(roundel, key, word, name).text
    assert runs_about(roundel, word) == []


@pytest.mark.parametrize("name", ["mcp", "a2a"])
def test_a_key_that_a_model_calls_with_approves_nothing(roundel, name):
    given, own = (roundel.key("admin", "max")["key"] for _ in range(2))
    PROTOCOLS[name].send(roundel, given, f"refund {(order := unique())}", "support")
    review, http, yes = review_about(roundel, order), roundel.http_as(given), {"decision": "approve"}
    again = http.post(
        "/v1/runs", json={"target": "support", "input": f"refund {(second := unique())}", "thread": second}
    )
    other = review_about(roundel, second)
    resume = [{"interruptId": other.id, "status": "resolved", "payload": True}]
    for refused in (
        http.post(f"/v1/reviews/{review.id}/decision", json=yes),
        http.post(f"/v1/reviews/{other.id}/decision", json=yes),
        http.post("/ag-ui/support", json={"threadId": second, "runId": "1", "messages": [], "resume": resume}),
        http.post("/v1/keys", json={"principal": "max"}),
    ):
        assert (refused.status_code, refused.json()["code"]) == (403, "model_key")
    roundel.client.runs.get(again.json()["id"]).cancel()
    assert done(roundel, order) == []
    roundel.http_as(own).post(f"/v1/reviews/{review.id}/decision", json=yes).raise_for_status()
    until(lambda: done(roundel, order))


@pytest.mark.parametrize(("name", "approved"), [("checked", True), ("vetted", True), ("vetted", False)])
def test_ag_ui_shows_nothing_before_the_review_that_guards_it(roundel, name, approved):
    def events(**more):
        body = PROTOCOLS["ag-ui"].body(name, word) | more
        lines = roundel.http.post(f"/ag-ui/{name}", json=body).text.splitlines()
        return [json.loads(line.removeprefix("data:")) for line in lines if line.startswith("data:")]

    word = unique()
    *shown, last = events()
    assert "You said" not in json.dumps(shown)
    (interrupt,) = last["outcome"]["interrupts"]
    after = events(resume=[{"interruptId": interrupt["id"], "status": "resolved", "payload": approved}])
    assert [event["delta"] for event in after if "delta" in event] == [f"You said: {word}"] * approved


def test_a_workspace_has_its_own_definitions_runs_and_limits(roundel, key, protocol):
    roundel.client.workspaces.create(workspace := unique("acme"))
    there, word = {"X-Workspace-Id": workspace}, unique()
    theirs = roundel.http.post("/v1/keys", json={"principal": "ada"}, headers=there).json()["key"]
    assert "is exposed in this workspace" in protocol.send(roundel, theirs, word, headers=there).text
    assert protocol.send(roundel, key, word, headers=there).status_code == 404
    roundel.http.put("/v1/definitions", json={"definitions": DEFINITIONS}, headers=there).raise_for_status()
    assert f"sent to {word}" in protocol.send(roundel, theirs, word, headers=there).text
    assert runs_about(roundel, word) == []
    roundel.http.put(f"/v1/workspaces/{workspace}/limits", json={"requests_per_second": 1}).raise_for_status()
    over = until(lambda: (it := protocol.send(roundel, KEY, headers=there, content=b"{}")).status_code == 429 and it)
    assert "requests per second" in protocol.error(over.json()) and over.headers["Retry-After"]


@pytest.mark.parametrize(
    "content", [b"", b"{", b"[]", b"7", b"{}", b"\xff\xfe\x00", b"[" * 5000, b'{"a": NaN}'], ids=len
)
def test_a_malformed_body_gets_the_protocols_own_error(roundel, key, protocol, content):
    response = protocol.send(roundel, key, content=content)
    assert response.status_code < 500 and protocol.error(response.json())


def damaged(value):
    """Copies of a body, each with one place left out or of another shape."""
    for place in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for other in (..., None, -1.5, "", "\0" * 2000, [[]], {"type": {}}, *damaged(value[place])):
            changed = copy.copy(value)
            changed.pop(place) if other is ... else changed.__setitem__(place, other)
            yield changed


@pytest.mark.long
def test_no_damaged_request_is_the_gateways_fault(roundel, key, protocol):
    for body in damaged(protocol.body("mirror", "hi")):
        response = protocol.send(roundel, key, name="mirror", json=body)
        assert response.status_code < 500 and "-32603" not in response.text, (body, response.text)
    for method in ("GET", "PUT", "DELETE"):
        assert 400 <= roundel.http.request(method, protocol.path.format("mirror")).status_code < 500
    assert roundel.logged("error") == []


@pytest.mark.long
def test_nothing_is_exposed_or_imported_by_default(deploy):
    roundel = deploy("dev", environment={"PYTHONPROFILEIMPORTTIME": "1"})
    roundel.client.definitions.apply([it for it in DEFINITIONS if it["name"] == "mirror"])
    assert {protocol.send(roundel, KEY, name="mirror").status_code for protocol in PROTOCOLS.values()} == {404}
    assert roundel.http.get("/openai/v1/models").json()["data"] == []
    imported = {line.rpartition("|")[2].strip() for line in roundel.of("dev")[0].log.read_text().splitlines()}
    assert "fastapi" in imported and not imported & {"mcp", "mcp_types", "a2a", "ag_ui", "openai", "httpx"}


def test_validate_finds_names_that_lead_nowhere(tmp_path):
    (tmp_path / "roundel.yaml").write_text(
        "expose:\n  definitions: [suport, synthesizer]\n  tools: [calculater, ask_human]\n"
    )
    report = validate(tmp_path)
    assert "Did you mean 'calculator'" in report.errors[0].message and "Only an agent" in report.errors[1].message
    assert [(each.line, "'suport'" in each.message) for each in report.warnings] == [(2, True)]
