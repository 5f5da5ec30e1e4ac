import json
from datetime import UTC, datetime, timedelta

import pytest
from cloudevents.core.bindings.http import HTTPMessage, from_http_event
from standardwebhooks import Webhook, WebhookVerificationError

from roundel_contracts.events import Event
from roundel_contracts.events.workspace import WorkspaceCreated
from roundel_contracts.records import Head, Record
from roundel_gateway.webhooks.delivery import KEPT_ATTEMPTS, post
from roundel_outbound import AddressGuard
from roundel_service.tasks import redelivery_seconds
from tests.support.deployment import QUICK, call, team
from tests.support.refusals import refused
from tests.support.waiting import until
from tests.support.web import Site, page, redirect

ODD = "nul\0 é \u2028 😀"


class Endpoint:
    def __init__(self, site, name, answer):
        self._site, self._path, self.url = site, f"/{name}", f"{site.url}/{name}"
        self.answer(answer)

    def answer(self, answer):
        self._site.pages[self._path] = answer

    def asked(self, count=0):
        until(lambda: len(self._all()) >= count, what=f"{count} requests come to {self.url}")
        return self._all()

    def events(self, count=0):
        return [json.loads(each.body) for each in self.asked(count)]

    def _all(self):
        return [each for each in self._site.asked if each.path == self._path]


def echo(client, value=None):
    run = client.runs.start(team(call("echo", value=value)))
    return [event.id for event in run.events()]


def test_the_libraries_accept_each_event_and_two_gateways_send_it_once_and_in_order(roundel, space, new_space, site):
    endpoint = Endpoint(site, space.id, page(status=204))
    webhook = space.client.webhooks.create(endpoint.url)
    echo(new_space().client)
    ids = [id for _ in range(3) for id in echo(space.client, ODD)]
    assert [event["id"] for event in endpoint.events(len(ids))] == ids
    for asked in endpoint.asked():
        verified = Webhook(webhook.secret).verify(asked.body, asked.headers)
        event = from_http_event(HTTPMessage(asked.headers, asked.body))
        assert (event.get_id(), event.get_data()) == (asked.headers["webhook-id"], verified["data"])
    assert (event.get_type(), event.get_data()["output"]) == ("run.succeeded", ODD)
    with pytest.raises(WebhookVerificationError):
        Webhook(webhook.secret).verify(asked.body + b" ", asked.headers)
    until(lambda: [each.event for each in space.client.webhooks.deliveries(webhook.id)] == ids[::-1])

    told = [process.log.read_text() for process in roundel.processes] + [repr(list(space.client.webhooks.list()))]
    log = str(roundel.sql("SELECT payload FROM roundel.events"))
    assert not any(webhook.secret[6:] in text for text in (*told, log))
    assert webhook.id in log and endpoint.url not in log


def test_a_failing_endpoint_loses_nothing_and_a_dead_one_delays_no_other(roundel, space, site):
    answers = {"dead": None, "failing": page(b"only-ours", 500), "well": page()}
    dead, failing, well = (Endpoint(site, f"{space.id}-{name}", answer) for name, answer in answers.items())
    hooks = [space.client.webhooks.create(each.url, ["run.*"]) for each in (dead, failing, well)]
    echo(space.client, "only-ours"), echo(space.client)
    ids = [event["id"] for event in well.events(4)]
    assert (len(dead.asked(1)), list(space.client.webhooks.deliveries(hooks[0].id))) == (1, [])

    assert until(lambda: space.client.webhooks.get(hooks[1].id).retry_at)
    assert {event["id"] for event in failing.events()} == {ids[0]}
    failing.answer(page())
    until(lambda: next(space.client.webhooks.deliveries(hooks[1].id)).event == ids[-1])
    log = list(space.client.webhooks.deliveries(hooks[1].id))
    failures = len(log) - 4
    assert [(each.event, each.attempt, each.status) for each in log[::-1]] == [
        *((ids[0], nth + 1, 500) for nth in range(failures)),
        (ids[0], failures + 1, 200),
        *((id, 1, 200) for id in ids[1:]),
    ]
    assert "only-ours" not in str(roundel.sql("SELECT * FROM roundel.webhook_deliveries"))
    for hook in hooks:
        space.client.webhooks.delete(hook.id)
    assert roundel.sql("SELECT FROM roundel.webhook_deliveries WHERE webhook = $1", hooks[1].id) == []


def test_a_webhook_can_begin_in_the_past_and_keeps_only_its_last_attempts(roundel, space, site):
    endpoint, first = Endpoint(site, space.id, page()), echo(space.client)
    hook = space.client.webhooks.create(endpoint.url, "run.started", after=0)
    until(lambda: [each.event for each in space.client.webhooks.deliveries(hook.id)] == first[:1])
    roundel.sql("UPDATE roundel.webhooks SET attempts = $2 WHERE id = $1", hook.id, KEPT_ATTEMPTS)
    second = echo(space.client)
    until(lambda: [each.event for each in space.client.webhooks.deliveries(hook.id)] == second[:1])


def test_a_body_is_masked_and_a_webhook_waits_while_its_creator_is_no_admin(space, site):
    endpoint = Endpoint(site, space.id, page())
    hook = space.join("ada", "admin").webhooks.create(endpoint.url, "run.succeeded")
    echo(space.client, {"user": "bo", "password": "hunter2"})
    assert endpoint.events(1)[0]["data"]["output"] == {"user": "bo", "password": "***"}
    space.client.members.remove("ada")
    echo(space.client, "later")
    until(
        lambda: any("ada, is no longer an admin" in str(it.error) for it in space.client.webhooks.deliveries(hook.id))
    )
    assert len(endpoint.asked()) == 1
    space.client.members.set("ada", "admin")
    assert endpoint.events(2)[1]["data"]["output"] == "later"


def test_gateways_of_both_releases_read_each_others_webhooks(roundel, space, site):
    url, new = f"{site.url}/a b", space.client.webhooks.create(site.url, "trigger.failed")
    assert roundel.sql("SELECT url, secret FROM roundel.webhooks WHERE id = $1", new.id) == [(site.url, new.secret)]
    columns = "id, workspace, url, types, secret, created_by, reached"
    values = "$1, $1, $2, '{trigger.failed}', 'whsec_c2VjcmV0', 'admin', 0"
    roundel.sql(f"INSERT INTO roundel.webhooks ({columns}) VALUES ({values})", space.id, url)
    assert space.client.webhooks.get(space.id).url == url


def test_a_webhook_that_could_never_work_is_refused(space, site):
    with Site() as unlisted:
        for url, types, saying in [
            (unlisted.url, [], "http.allow"),
            (site.place, [], "http://"),
            (f"{site.url}/\0", [], "malformed"),
            (f"http://ada:password@{site.place}", [], "user and password"),
            (site.url, ["run.suceeded"], "Did you mean 'run.succeeded'"),
            (site.url, ["run.[sf]*"], "types[0]"),
        ]:
            with refused(422, "invalid_webhook", saying):
                space.client.webhooks.create(url, types)
        assert unlisted.asked == list(space.client.webhooks.list()) == []
    with refused(422, "invalid_webhook", "after"):
        space.client.webhooks.create(site.url, after=2**70)


async def test_each_attempt_passes_the_guard_and_follows_no_redirect():
    async def resolver(host):
        return ["127.0.0.1"]

    record = Record.seal(Event(WorkspaceCreated(), time=datetime.now(UTC)), "w", "s", Head(), "", b"salt")
    with Site({"/moved": redirect("/busy", 307), "/busy": page(status=429, retry_after="90")}) as site:

        async def attempt(path, *allow):
            return await post(
                AddressGuard(allow, resolver), f"http://hooks.test:{site.port}{path}", "whsec_c2VjcmV0", record
            )

        assert "not a public address" in (await attempt("/busy")).error
        assert "not followed" in (await attempt("/moved", site.place)).error
        assert [asked.path for asked in site.asked] == ["/moved"]
        assert (await attempt("/busy", site.place)).retry_after == 90


def test_the_backoff_doubles_up_to_ten_minutes_and_heeds_the_endpoint():
    for failures, most in [(1, 1), (2, 2), (5, 16), (11, 600), (10**6, 600)]:
        assert 0.75 * most <= redelivery_seconds(failures, 0) <= most
    assert (redelivery_seconds(1, 90), redelivery_seconds(1, 10**9)) == (90, 600)


@pytest.mark.long
def test_another_gateway_goes_on_from_the_event_that_a_killed_one_was_sending(deploy):
    with Site() as site:
        roundel = deploy("gateway", "gateway", configuration={"http": {"allow": [site.place]}}, environment=QUICK)
        sender, other = roundel.processes
        other.freeze()  # So that it is known which of them takes the turn.
        endpoint = Endpoint(site, "hook", page())
        hook = roundel.client.webhooks.create(endpoint.url)
        roundel.key("viewer", "first")
        until(lambda: list(roundel.client.webhooks.deliveries(hook.id)))
        endpoint.answer(None)
        for name in ("second", "third"):
            roundel.key("viewer", name)
        endpoint.asked(2)
        endpoint.answer(page())
        other.thaw()
        ((taken_until,),) = roundel.sql("SELECT free_at FROM roundel.webhooks")
        until(lambda: datetime.now(UTC) > taken_until + timedelta(seconds=1))
        assert len(endpoint.asked()) == 2  # The turn was renewed, so nobody else sent.
        sender.kill()
        assert [event["data"]["principal"] for event in endpoint.events(4)] == ["first", "second", "second", "third"]
        assert roundel.logged("error") == []
