"""What must not happen a second time: a start under an erased run's key, and news of an outcome taken over."""

import json

import pytest

from tests.history.conftest import code_of
from tests.support.deployment import call, team
from tests.support.waiting import until
from tests.support.web import Site, page

HOOKED = {
    "name": "hooked",
    "nodes": [
        {"id": "start", "type": "trigger", "trigger": "webhook"},
        {"id": "mail", "type": "tool", **call("send_email")},
    ],
    "edges": [{"from": "start", "to": "mail"}],
}
ON_MAIL = {
    "name": "on-mail",
    "nodes": [{"id": "start", "type": "trigger", "event": "tool.completed"}],
    "edges": [],
}


@pytest.mark.parametrize("way", ["run", "thread", "fork", "hook"])
def test_an_erased_runs_idempotency_key_says_so_whatever_the_body(roundel, way):
    roundel.client.definitions.apply([HOOKED])
    path, body, other = {
        "run": ("/v1/runs", {"target": "hooked"}, {"target": "nothing-of-this-name"}),
        "thread": ("/v1/runs", {"target": "notes", "input": "a", "thread": "keyed"}, {"target": "hooked"}),
        "fork": (f"/v1/runs/{roundel.run('notes', 'a').id}/fork", {"at": 1}, {"at": 2}),
        "hook": ("/v1/hooks/hooked", {"order": 1}, {"order": 2}),
    }[way]

    def post(body):
        return roundel.http.post(path, json=body, headers={"Idempotency-Key": f"erased-{way}"})

    run = roundel.client.runs.get(post(body).json()["id"]).wait(30)
    run.erase()
    sent = len(roundel.ledger())
    for answer in (post(body), post(other)):
        assert (answer.status_code, answer.json()["code"], run.id in answer.text) == (409, "run_erased", True)
    assert len(roundel.ledger()) == sent


def test_the_key_of_a_plan_that_was_erased_with_its_run_says_so(roundel):
    def create():
        return roundel.client.plans.create("Tell a story", rules=True, idempotency_key="erased-plan")

    roundel.client.plans.accept(create().id).wait(30).erase()
    assert code_of(create) == "run_erased"


def test_an_outcome_that_a_fork_takes_over_sets_off_no_trigger_and_no_webhook(deploy):
    with Site() as site:
        site.pages["/hook"] = page()
        roundel = deploy(
            "dev", configuration={"permissions": {"tools": {"*": "allow"}}, "http": {"allow": [site.place]}}
        )
        roundel.client.definitions.apply([ON_MAIL])
        roundel.client.webhooks.create(f"{site.url}/hook", ["tool.completed"])
        parent = roundel.run(team(call("send_email")))
        fork = parent.fork(1).wait(30)
        (adopted,) = roundel.events(fork, "tool.completed")
        last = roundel.run(team(call("echo", value={"adopted": "a cat"})))

        def posted():
            return [json.loads(each.body)["stream"] for each in site.asked]

        def triggered():
            events = roundel.http.get("/v1/events", params={"type": "run.started"}).json()["items"]
            return [each["data"]["input"]["stream"] for each in events if each["data"]["target"] == "on-mail"]

        until(lambda: last.id in posted() and last.id in triggered())
        assert adopted["data"]["adopted"]
        assert posted() == triggered() == [parent.id, last.id]
