"""Signed hooks, called as their providers call them. Where a provider has a library, that does the signing."""

import hmac
import json
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from urllib.parse import urlencode
from uuid import uuid4

import httpx2
import pytest
from slack_sdk.signature import SignatureVerifier
from standardwebhooks import Webhook
from stripe import WebhookSignature

from roundel_project.configuration import read_configuration, unknown_definitions
from tests.support.deployment import call, team
from tests.support.waiting import until

SECRET = "whsec_" + b64encode(b"a key that only the two of us know").decode()
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def stripe(body, secret, at, id):
    signature = WebhookSignature._compute_signature(f"{at}.{body}", secret)
    return {"Stripe-Signature": f"t={at},v1={'0' * 64},v1={signature},v0=x"}


def slack(body, secret, at, id):
    signature = SignatureVerifier(secret).generate_signature(timestamp=str(at), body=body)
    return {"X-Slack-Request-Timestamp": str(at), "X-Slack-Signature": signature}


def standard(body, secret, at, id):
    signature = Webhook(secret).sign(id, datetime.fromtimestamp(at, UTC), body)
    return {"webhook-id": id, "webhook-timestamp": str(at), "webhook-signature": f"v1,AAAA {signature}"}


def github(body, secret, at, id):
    return {"X-Hub-Signature-256": "sha256=" + plain(body, secret, at, id)["X-Signature"], "X-GitHub-Delivery": id}


def plain(body, secret, at, id):
    return {"X-Signature": hmac.digest(secret.encode(), body.encode(), "sha256").hex()}


SIGNERS = {"stripe": stripe, "slack": slack, "standard-webhooks": standard, "github": github, "hmac-sha256": plain}
HOOKS = {name: {"verify": name, "secret": "HOOK_SECRET", "start": "echoes"} for name in SIGNERS}
HOOKS["disputes"] = HOOKS["stripe"] | {
    "when": {"body.type": "dispute"},
    "input": "${body.data.object}",
    "metadata": {"event": "${body.id}"},
    "thread": "${body.data.object.order}",
}
HOOKS["settled"] = {"verify": "stripe", "secret": "HOOK_SECRET", "signal": "settled", "key": "${body.order}"}
HOOKS["aimless"] = HOOKS["hmac-sha256"] | {"start": "missing"}
HOOKS["unset"] = HOOKS["hmac-sha256"] | {"secret": "NOT_SET"}


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    roundel = deploy_for_module("dev", configuration={"hooks": HOOKS}, environment={"HOOK_SECRET": SECRET})
    nodes = [{"id": "start", "type": "trigger", "trigger": "webhook"}, {"id": "end", "type": "output"}]
    keyed = {"name": "keyed", "nodes": nodes, "edges": [{"from": "start", "to": "end"}]}
    roundel.client.definitions.apply([team(call("echo", value="${input}"), name="echoes"), keyed])
    return roundel


def event(id, **more):
    """An event with the id in Stripe's place and in Slack's, and spaces that no serialiser would keep."""
    return json.dumps(
        {"object": "event", "id": id, "type": "event_callback", "event_id": id, **more}, indent=3, ensure_ascii=False
    )


def deliver(roundel, hook, body, *, id=None, secret=SECRET, age=0, headers=(), sent=None):
    signed = SIGNERS[HOOKS[hook]["verify"]](body, secret, int(time.time()) - age, id or uuid4().hex)
    return httpx2.post(
        f"{roundel.url}/v1/hooks/{hook}", content=sent or body, headers=signed | dict(headers), timeout=60
    )


def runs(roundel):
    return len(list(roundel.client.runs.list()))


@pytest.mark.parametrize("hook", SIGNERS)
def test_a_signed_delivery_starts_one_run_however_often_it_comes(roundel, hook):
    id = uuid4().hex
    with ThreadPoolExecutor(3) as threads:
        answers = list(threads.map(lambda _: deliver(roundel, hook, event(id, who="Zoë"), id=id), range(3)))
    if hook == "github":  # Its delivery id is not signed, so a replay may come under any.
        answers.append(deliver(roundel, hook, event(id, who="Zoë"), id="another"))
    else:
        answers.append(deliver(roundel, hook, event(id, who="Zoë", pending_webhooks=0), id=id))
    (run,) = {each.json()["id"] for each in answers}
    assert {each.status_code for each in answers} == {200 if hook == "slack" else 201}
    run = roundel.client.runs.get(run).wait(30)
    assert (run.output["who"], run.started_by, run.metadata) == ("Zoë", f"hook:{hook}", {"hook": hook})
    assert deliver(roundel, hook, event(uuid4().hex)).json()["id"] != run.id


@pytest.mark.parametrize("hook", SIGNERS)
def test_a_bad_signature_gets_401_and_starts_nothing(roundel, hook):
    before, body = runs(roundel), event(uuid4().hex, cents=1)
    refused = [
        deliver(roundel, hook, body, secret="whsec_" + b64encode(b"another").decode()),
        deliver(roundel, hook, body, sent=body.replace('"cents": 1', '"cents": 9')),
        deliver(roundel, hook, body, headers=dict.fromkeys(SIGNERS[hook](body, SECRET, 1, "a"), b"t=\xe9,v1")),
        roundel.http.post(f"/v1/hooks/{hook}", content=body),
        *(deliver(roundel, hook, body, age=age) for age in (400, -400) if hook not in ("github", "hmac-sha256")),
    ]
    assert ({(it.status_code, it.json()["code"]) for it in refused}, runs(roundel)) == (
        {(401, "bad_signature")},
        before,
    )


def test_a_hook_with_no_secret_admits_nobody(roundel):
    assert deliver(roundel, "unset", "{}", secret="").json()["code"] == "hook_not_ready"
    said = roundel.processes[0].log.read_text()
    assert "Put NOT_SET in .env" in said and "Put HOOK_SECRET" not in said


def test_a_misspelt_hook_is_not_blamed_on_a_key_alone(roundel):
    refused = httpx2.post(f"{roundel.url}/v1/hooks/strpe", json={})
    assert (refused.status_code, "no signed hook of this name" in refused.text) == (401, True)


def test_a_hook_that_starts_an_unknown_definition_is_warned_of(tmp_path):
    (tmp_path / "roundel.yaml").write_text(json.dumps({"hooks": {"a": HOOKS["stripe"]}}))
    configuration = read_configuration(tmp_path)[0]
    assert "Did you mean 'echos'?" in next(unknown_definitions(configuration, ["echos"])).message
    assert list(unknown_definitions(configuration, ["echoes"])) == []


def test_a_hook_whose_target_is_not_stored_has_its_provider_try_again_and_tells_it_no_names(roundel):
    refused = httpx2.post(f"{roundel.url}/v1/hooks/aimless", content="{}", headers=plain("{}", SECRET, 0, ""))
    assert (refused.status_code, "missing" in refused.text, "echoes" in refused.text) == (503, True, False)


def test_a_hook_picks_its_events_and_what_it_passes_on(roundel):
    ignored = deliver(roundel, "disputes", event("evt_1", type="other"))
    assert (ignored.status_code, ignored.json()) == (200, {"id": None})
    assert deliver(roundel, "disputes", event("evt_2", type="dispute")).json()["code"] == "bad_reference"
    dispute = event("evt_3", type="dispute", data={"object": {"order": 7}})
    run = roundel.client.runs.get(deliver(roundel, "disputes", dispute).json()["id"]).wait(30)
    assert (run.output, run.thread, run.metadata["event"]) == ({"order": 7}, "7", "evt_3")
    run.erase()
    until(lambda: deliver(roundel, "disputes", dispute).json() == {"id": None})


def test_a_hook_sends_a_signal_once(roundel):
    run = roundel.client.runs.start(team({"wait": "settled", "key": 7}))
    first, again = (deliver(roundel, "settled", event("evt_4", order=7, tries=nth)) for nth in (1, 2))
    assert (first.json(), run.result()["tries"], list(roundel.client.signals.list())) == (again.json(), 1, [])


@pytest.mark.parametrize(
    ("fields", "input"),
    [
        ({"command": "/refund", "text": "1042 für Zoë"}, {"command": "/refund", "text": "1042 für Zoë"}),
        ({"payload": '{"type": "block_actions"}'}, {"type": "block_actions"}),
    ],
)
def test_a_form_is_read(roundel, fields, input):
    signed = deliver(roundel, "slack", urlencode(fields), headers=FORM)
    keyed = roundel.http.post("/v1/hooks/keyed", data=fields)
    assert [roundel.client.runs.get(each.json()["id"]).input for each in (signed, keyed)] == [input] * 2


def test_slacks_check_of_the_url_is_answered(roundel):
    assert deliver(roundel, "slack", '{"type": "url_verification", "challenge": "c1"}').json() == {"challenge": "c1"}


@pytest.mark.parametrize("header", ["webhook-id", "X-GitHub-Delivery", None])
def test_a_keyed_hook_knows_a_redelivery_too(roundel, header):
    def post(id, tries):
        options = {"json": {"tries": tries}, "headers": {header: id}} if header else {"content": event(id, tries=tries)}
        return roundel.http.post("/v1/hooks/keyed", **options).json()["id"]

    assert post(f"a-{header}", 1) == post(f"a-{header}", 2) != post(f"b-{header}", 1)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"input": "${input.x}"}, "Write ${body…}"),
        ({"when": {"type": "x"}}, "such as body.type"),
        ({"id": "body.id"}, "no reference"),
        ({"signal": "a"}, "either `start`"),
        ({"secret": "whsec_a+b"}, "not its value"),
    ],
)
def test_a_mistake_in_a_hook_is_named(tmp_path, keys, said):
    (tmp_path / "roundel.yaml").write_text(json.dumps({"hooks": {"a": HOOKS["stripe"] | keys}}))
    assert said in str(read_configuration(tmp_path)[2][0])
