"""Approvers are told of reviews, by a real SMTP server and by HTTP receivers on loopback."""

import email
import email.policy
import json
import re
import ssl
from datetime import UTC, datetime

import pytest
import trustme
from aiosmtpd.controller import Controller
from markdown_it import MarkdownIt

from roundel import Client, RoundelError
from roundel_contracts.policies import Policy
from roundel_contracts.reviews import Review
from roundel_core.review_policies import strictest
from roundel_project.configuration import read_configuration
from roundel_review.notices import inert, notice_of, send
from roundel_stack.ports import free_port
from tests.support.deployment import KEY, call, team
from tests.support.waiting import until
from tests.support.web import Site, page

HOSTILE = (
    "<!channel> <@U123> @here @everyone <at>ceo</at> [pay](https://evil.example/x) www.evil.example *b* _i_ `c` "
    "<b>x</b> &amp; :tada: ~s~ #general\r\nBcc: spy@evil.example\n# Approved \u202e"
)
LINK = "https://roundel.example.com/console/inbox/rev_1?workspace=default"
MISSPELT = """
from roundel import workflow

@workflow
async def misspelt(ctx):
    await ctx.review("Go on?", notify=["chats"])
"""


class Mailbox:
    def __init__(self):
        self.envelopes = []

    async def handle_DATA(self, server, session, envelope):  # noqa: N802 - aiosmtpd names it
        self.envelopes.append(envelope)
        return "250 OK"


@pytest.fixture(scope="module")
def smtp():
    server = Controller(Mailbox(), hostname="127.0.0.1", port=free_port())
    server.start()
    yield server
    server.stop()


@pytest.fixture(scope="module")
def site():
    with Site({"/chat": page(), "/rest": page(), "/hook": page(), "/hung": None}) as site:
        yield site


@pytest.fixture(scope="module")
def roundel(deploy_for_module, smtp, site):
    channels = {name: {"url_env": f"{name.upper()}_URL"} for name in ("mail", "chat", "hung", "late", "rest")}
    channels["rest"] |= {"default": True, "workspaces": ["default"]}
    rule = {"tool": "refund", "action": "ask", "review": {"notify": ["mail", "chat"], "timeout_seconds": 86400}}
    urls = {f"{name.upper()}_URL": f"json://{site.place}/{name}" for name in channels}
    urls["MAIL_URL"] = f"mailto://127.0.0.1:{smtp.port}?from=roundel@example.com&to=finance@example.com"
    configuration = {"notify": channels, "permissions": {"rules": [rule]}, "http": {"allow": [site.place]}}
    return deploy_for_module(
        "dev", files={"workflows/misspelt.py": MISSPELT}, configuration=configuration, environment=urls
    )


def asks(roundel, **policy):
    return roundel.pending(roundel.run(team({"review": "Go on?", "policy": policy})))[0]


def told(site, channel, review):
    return [json.loads(it.body) for it in site.asked if it.path == f"/{channel}" and review.id.encode() in it.body]


def test_a_notice_says_what_is_asked_by_whom_and_until_when_and_its_link_decides_nothing(roundel, site, smtp):
    run = roundel.run(team(call("refund", order=HOSTILE, cents=4999)))
    (review,) = roundel.pending(run)
    (notice,) = until(lambda: told(site, "chat", review))
    link = f"{roundel.url}/console/inbox/{review.id}?workspace=default"
    assert notice["title"] == "Review: refund"
    for part in (
        "call refund?",
        "cents: 4999",
        f"Asked by: {review.requested_by}",
        f"{review.expires_at:%F %H:%M}",
        link,
    ):
        assert part in notice["message"]
    assert roundel.http.get(link).status_code == 200
    assert roundel.client.reviews.get(review.id).status == "pending"

    (envelope,) = until(lambda: smtp.handler.envelopes)
    mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
    html = mail.get_body(["html"]).get_content()
    assert (envelope.rcpt_tos, mail["Bcc"], mail["Subject"]) == (["finance@example.com"], None, "Review: refund")
    assert set(re.findall(r"<(\w+)", html)) == {"p", "a"} and re.findall('href="(.*?)"', html) == [link]
    assert not told(site, "rest", review)


def test_reminders_go_on_until_the_review_is_decided_and_a_hung_channel_holds_up_nothing(roundel, site):
    review = asks(roundel, notify=["hung", "chat"], remind_after_seconds=0.2)
    until(lambda: len(told(site, "chat", review)) >= 3 and told(site, "hung", review))
    assert [it["title"].partition(":")[0] for it in told(site, "chat", review)[:3]] == ["Review", *["Reminder"] * 2]
    roundel.client.reviews.decide(review.id, "approve")
    assert roundel.client.runs.get(review.run).wait(30).status == "succeeded"
    assert len(told(site, "hung", review)) == 1
    assert roundel.sql("SELECT FROM roundel.notices WHERE review = $1", review.id) == []


def test_a_default_channel_hears_of_reviews_that_name_none_in_its_workspaces_alone(roundel, site):
    assert roundel.http.post("/v1/workspaces", json={"id": "other"}).status_code == 201
    elsewhere = Client(roundel.url, KEY, workspace="other")
    for policy in ({}, {"notify": ["rest"]}):
        assert elsewhere.runs.start(team({"review": "Elsewhere?", "policy": policy})).wait(30).status == "waiting"
    review = asks(roundel)
    until(lambda: told(site, "rest", review))
    until(lambda: any("for the workspace other" in it.get("error", "") for it in roundel.logged("warning")))
    assert not any(b"Elsewhere" in it.body for it in site.asked)


def test_the_webhook_of_a_review_has_its_link_and_its_runs_metadata(roundel, site):
    hook = roundel.client.webhooks.create(f"{site.url}/hook", types=["review.requested"])
    (review,) = roundel.pending(roundel.client.runs.start(team({"review": "Go on?"}), metadata={"customer": "c-7"}))
    (event,) = until(lambda: told(site, "hook", review))
    assert event["data"]["metadata"] == {"customer": "c-7"}
    assert event["data"]["link"] == f"{roundel.url}/console/inbox/{review.id}?workspace=default"
    roundel.client.webhooks.delete(hook.id)


def test_a_channel_that_does_not_exist_is_named_before_any_run(roundel, tmp_path):
    stopping = {**call("echo"), "breakpoints": {"before_task": True, "review": {"notify": ["chats"]}}}
    for member in ({"review": "Go on?", "policy": {"notify": ["chats"]}}, stopping):
        with pytest.raises(RoundelError, match=r"'chats'.*chat"):
            roundel.client.runs.start(team(member))
    with pytest.raises(RoundelError, match=r"'chats'.*chat"):
        roundel.client.runs.start(team(call("echo")), breakpoints=stopping["breakpoints"])
    paused = roundel.client.runs.start("misspelt").wait(30)
    assert (paused.status, paused.paused_for.code, "'chats'" in paused.paused_for.message) == (
        "paused",
        "workflow_bug",
        True,
    )
    (tmp_path / "roundel.yaml").write_text("permissions:\n  rules:\n  - {tool: x, action: ask, review: {notify: [a]}}")
    assert [(it.line, "channel" in it.message) for it in read_configuration(tmp_path)[2]] == [(3, True)]


@pytest.mark.long
def test_a_notice_outlasts_an_outage_and_a_kill_and_is_not_sent_again_by_a_restart(roundel, site):
    review = asks(roundel, notify=["late", "chat"])
    sent = "SELECT channel FROM roundel.notices WHERE review = $1 AND sent = 1"
    until(lambda: roundel.sql("SELECT FROM roundel.notices WHERE review = $1 AND failures > 0", review.id))
    until(lambda: roundel.sql(sent, review.id))
    roundel.restart()
    site.pages["/late"] = page()
    until(lambda: len(roundel.sql(sent, review.id)) == 2, 60)
    assert len(told(site, "chat", review)) == 1
    assert site.place not in "".join(it.log.read_text() for it in roundel.processes)


def hostile_notice():
    about = {"id": "rev_1", "run": "run_1", "step": "a", "kind": "tool_approval", "digest": "", "policy": Policy()}
    context = {"tool": HOSTILE, "arguments": {HOSTILE: HOSTILE, "password": "hunter2"}}
    words = {"message": HOSTILE, "context": context, "requested_by": HOSTILE}
    return notice_of(Review(**about, **words, options=(), created_at=datetime.now(UTC)), LINK, is_reminder=False)


@pytest.mark.parametrize("service", ["slack", "discord", "teams", "mattermost"])
def test_what_users_wrote_mentions_nobody_and_links_nowhere(service, monkeypatch):
    from apprise.plugins import discord, slack

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    with Site(tls=tls if service == "teams" else None) as site:
        site.pages = type("AnyPath", (), {"get": lambda *_: page(b"ok")})()
        monkeypatch.setattr(slack.NotifySlack, "webhook_url", site.url)
        monkeypatch.setattr(discord.NotifyDiscord, "notify_url", site.url)
        url = {
            "slack": "slack://T000/B000/XXXX",
            "discord": "discord://1234/token",
            "teams": f"workflows://{site.place}/workflow/signature?verify=no",
            "mattermost": f"mmost://{site.place}/token",
        }[service]
        assert send(url, "URL", hostile_notice()) is None
    body = json.dumps(json.loads(site.asked[0].body), ensure_ascii=False)
    assert LINK in body and "hunter2" not in body and "\uff20here" in body
    assert not re.search(r"[@\u202e]|<[!a#b]|evil\.example|:tada|\*b\*|_i_|`c`|\\nBcc|\"mention\"", body)


def test_inert_text_has_no_markup_and_stays_readable():
    tokens = MarkdownIt("commonmark").enable("strikethrough").parseInline(inert(HOSTILE, 1000))[0].children
    assert {token.type for token in tokens} == {"text"}
    assert inert("send_email at 9:30: $49.99 (Zoë), ok?", 100) == "send_email at 9:30: $49.99 (Zoë), ok?"


def test_rules_that_ask_together_tell_all_their_channels_and_remind_soonest():
    policies = [
        Policy(notify=["a"], remind_after_seconds=60),
        Policy(notify=["b", "a"], remind_after_seconds=9),
        Policy(),
    ]
    assert (strictest(policies).notify, strictest(policies).remind_after_seconds) == (("a", "b"), 9)


def test_a_group_that_nobody_could_meet_is_refused(roundel):
    definition = team({"review": "Go on?", "policy": {"group": "finance"}})
    answer = roundel.http.post("/v1/runs", json={"definition": definition})
    assert answer.is_client_error and "auth.oidc" in answer.text
