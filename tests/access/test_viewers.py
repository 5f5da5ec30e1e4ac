"""What a viewer may not see: fields that are named like secrets, and other people's own memories."""

import json

import pytest

from roundel import Client
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.events.run import RunPinned
from roundel_gateway.access.viewer_masks import masked
from roundel_gateway.streams.deltas import DeltaTracker
from tests.support.deployment import call, team

SECRET = "hunter2"


def test_a_viewer_finds_a_secret_in_no_answer_about_a_run_and_a_reviewer_does(roundel, space):
    viewer, reviewer = (roundel.http_as(space.key(role, role).key) for role in ("viewer", "reviewer"))
    members = call("echo", value="${input}"), {"review": "Is ${input} right?"}
    run = space.client.runs.start(team(*members), {"user": "ada", "apiKey": SECRET}, thread="t").wait(30)
    (review,) = run.reviews
    paths = [f"runs/{run.id}", f"runs/{run.id}/events", "events", f"reviews/{review.id}", "reviews"]
    for path in paths:
        answer = viewer.get(f"/v1/{path}").raise_for_status()
        assert SECRET not in answer.text and "ada" in json.dumps(answer.json()), path
        assert SECRET in reviewer.get(f"/v1/{path}").text, path
    assert (
        viewer.get(f"/v1/runs/{run.id}/export").status_code,
        reviewer.get(f"/v1/runs/{run.id}/export").status_code,
    ) == (403, 200)

    run.cancel().wait(30)
    watched = Client(roundel.url, space.key("viewer", "viewer").key).runs.get(run.id)
    events = list(watched.events())
    assert events[0].payload.input == watched.input == {"user": "ada", "apiKey": "***"}
    assert all(event.payload and SECRET not in event.model_dump_json() for event in events)


def test_a_viewer_exports_a_run_that_has_nothing_to_mask(roundel, space):
    run = space.client.runs.start(team(call("echo", value="a key and a token"))).wait(30)
    assert roundel.http_as(space.key("ada", "viewer").key).get(f"/v1/runs/{run.id}/export").content == run.export()


def test_a_tool_that_is_named_like_a_secret_is_none():
    spec = ToolSpec(name="reset_password", description="", parameters={"properties": {"token": {}}}, effect="write")
    pins = RunPinned(tools={spec.name: spec}, versions={"token-rotation": 2}).to_bytes()
    assert masked(pins) is pins


@pytest.mark.parametrize("role", ["viewer", "member"])
def test_a_persons_own_memories_are_listed_only_to_them_and_to_admins(roundel, space, role):
    ada, other, admin = (roundel.http_as(space.key(*who).key) for who in (("Ada", role), ("bo", role), ("cy", "admin")))
    empty = admin.post("/v1/snapshots").json()["id"]
    admin.put("/v1/memories/own", json={"content": "likes tea", "kind": "preferences", "owner": "ada"})
    admin.put("/v1/memories/shared", json={"content": "tea is at four", "owner": "ada"})
    full = admin.post("/v1/snapshots").json()["id"]
    paths = [
        "memories",
        "memories/own",
        f"snapshots/{full}/memories",
        f"snapshots/{empty}/changes",
        f"snapshots/{full}/export",
    ]
    for http, sees in ((ada, True), (admin, True), (other, False)):
        answers = [http.post("/v1/memories/recall", json={"query": "tea"}), *(http.get(f"/v1/{it}") for it in paths)]
        assert ["likes tea" in answer.text for answer in answers] == [sees] * len(answers)
        assert "tea is at four" in answers[0].text and "tea is at four" in answers[1].text


def test_data_that_only_looks_like_a_tools_schema_is_masked():
    assert SECRET.encode() not in masked(json.dumps({"parameters": {"properties": {"password": SECRET}}}).encode())


def test_a_stored_definition_is_masked_but_for_its_schema(space):
    schema = {"type": "object", "properties": {"password": {"type": "string"}}}
    space.client.definitions.apply([team(call("echo", value={"token": SECRET}), input_schema=schema)])
    seen = space.join("ada", "viewer").definitions.get("team").definition
    assert (seen.members[0].args, seen.input_schema) == ({"value": {"token": "***"}}, schema)


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_viewers_deltas_stop_where_a_secret_begins(size):
    def seen(text, request):
        pieces = ({"offset": at, "text": text[at : at + size]} for at in range(0, len(text), size))
        sent = (tracker.take({"step": "a", "request_seq": request, **piece}, request) for piece in pieces)
        return "".join(json.loads(each.partition(b"data: ")[2])["text"] for each in sent if each)

    tracker, before = DeltaTracker(None, "run", mask_secrets=True), "so " * 100 + '{"user": "ada", "api_key": "'
    assert seen(before + SECRET + '"} and more', 1) == before
    assert seen("The next answer.", 2) == "The next answer."
