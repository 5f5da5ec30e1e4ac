"""Anyone can write a file whose chain verifies. What it says must reach no further than its own run."""

import json
import secrets
from dataclasses import replace
from hashlib import sha256

import pytest

from roundel_contracts.ids import run_id
from roundel_contracts.records import Head
from roundel_formats import exports
from tests.history.conftest import code_of
from tests.support.deployment import call, team
from tests.support.waiting import until

SECRET = "the code is 4711"


def new_id():
    return run_id(secrets.token_bytes(11))


def rewritten(run, id=None, **changes):
    """A run's export under another id, with keys of its events changed: `run_started={"thread": "x"}`."""
    id, head, lines = id or new_id(), Head(), []
    for record in exports.read(run.export()).records:
        record = replace(record, stream=id, workspace="other")
        if changed := changes.get(record.type.replace(".", "_")):
            record.payload = json.dumps(json.loads(record.payload) | changed).encode()
            record.digest = sha256(record.salt + record.payload).digest()
        record.hash = record.link(head.hash)
        head = record.head
        lines.append(exports.line(record))
    return exports.first_line(id, "other", head, None) + b"".join(lines)


@pytest.fixture(scope="module")
def plain(roundel):
    return roundel.run("notes", "Hello")


def test_an_import_cannot_borrow_another_workspaces_conversation(roundel, other, plain):
    private = roundel.client.runs.start("notes", SECRET, thread="private").wait(30)
    first = other.runs.import_(rewritten(plain, run_started={"previous": private.id}))
    second = other.runs.import_(rewritten(plain, run_started={"previous": first.id}))
    for run in (first, second):
        prompt = roundel.http.get(f"/v1/runs/{run.id}/prompts/3?neutral=true", headers={"X-Workspace-Id": "other"})
        assert "is not in this workspace" in prompt.json()["incomplete"]
        shown = run.export(), run.fork(1).wait(30).export(), prompt.content
        assert [SECRET.encode() in each for each in shown] == [False] * 3


def test_imports_that_follow_one_another_have_their_conversation_even_in_a_circle(other, plain):
    one, two = new_id(), new_id()
    other.runs.import_(rewritten(plain, one, run_started={"previous": two}))
    run = other.runs.import_(rewritten(plain, two, run_started={"previous": one}))
    assert [each["text"] for each in run.prompt(3)["messages"]][-3:] == ["Hello", "Noted.", "Hello"]
    assert run.fork(1).result(30) == "Noted."


SPENT = {"model": "default", "day": "2030-01-01"}
UNFIT = {
    "thread": {"run_started": {"thread": "a\0b"}},
    "parent": {"run_started": {"forked_from": "a\0b"}},
    "previous": {"run_started": {"previous": "a\0b"}},
    "calls": {"run_succeeded": {"spent": [SPENT | {"calls": 2**40}]}},
    "tokens": {"run_succeeded": {"spent": [SPENT | {"input_tokens": 2**70}]}},
    "cost": {"run_succeeded": {"usage": {"cost_usd": float("inf")}}},
    "model": {"run_succeeded": {"spent": [SPENT | {"model": "a\0b"}]}},
    "day": {"run_succeeded": {"spent": [SPENT | {"day": "\0"}]}},
}


@pytest.mark.parametrize("what", UNFIT)
def test_what_no_run_could_hold_is_refused_and_holds_up_no_list(roundel, other, plain, what):
    assert code_of(lambda: other.runs.import_(rewritten(plain, **UNFIT[what]))) == "export_edited"
    assert roundel.http.get("/v1/runs?limit=1").status_code == 200


def test_a_triggers_stream_that_is_no_run_holds_up_no_list(roundel, other, plain):
    start = roundel.events(roundel.ended(triggered(roundel)), "run.started")[0]["data"]
    other.runs.import_(rewritten(plain, run_started={"cause": start["cause"], "input": {"stream": "a\0b"}}))
    assert roundel.http.get("/v1/runs?limit=1").status_code == 200


def triggered(roundel):
    roundel.run(team(call("echo", value="watched")))
    return until(lambda: list(roundel.client.runs.list(target="watcher")))[0]


def test_a_copy_under_another_id_cannot_take_the_originals_blobs_with_it(roundel, other, plain):
    run = roundel.run("notes", "x" * 400_000)
    taken = other.runs.import_(rewritten(plain)).id
    for id in (taken, new_id()):
        assert code_of(lambda: other.runs.import_(rewritten(run, id))) == "run_exists"  # noqa: B023
    assert run.verify().valid


def test_a_fork_of_an_import_is_of_the_workspace_that_it_is_in(roundel, other):
    run = other.runs.import_(rewritten(roundel.run(team({"agent": "notes"}), "Hello")))
    assert [each.packet.workspace for each in run.fork(1).wait(30).handoffs] == ["other"]
