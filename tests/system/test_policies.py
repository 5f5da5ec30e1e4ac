"""Quorums, named people, acting for a person, grants, handlers and the inbox."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx2
import pytest

from roundel import ApiError, AsyncClient, Ballot, Client
from roundel.resources.reviews import vote_call
from tests.support.deployment import KEY, ROUNDEL, agent, call, clean_environment, script, team
from tests.support.refusals import refused
from tests.support.terminal import Terminal
from tests.support.waiting import until


def rule(when, **review):
    return {"tool": "refund", "when": when, "action": "ask", "review": review}


def refund(cents=5, order="a", **more):
    return call("refund", order=order, cents=cents) | more


RULES = [
    rule({"arguments.cents": {"$gt": 100}}, quorum=2, exclude_requester=True),
    rule({"arguments.order": "named"}, approvers=["Grace", "lin"]),
    rule({"arguments.order": "senior"}, role="admin"),
    rule({"arguments.order": "watched"}, exclude_requester=True),
    {"tool": "unsure", "action": "ask", "review": {"role": "admin"}},
]
UNSURE = "from roundel import UnknownOutcome, tool\n@tool\ndef unsure(): raise UnknownOutcome('Lost.')"


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    models = {"twice": script([refund(1)], [refund(2)], [refund(500)], "Done.")}
    return deploy_for_module(
        "dev", configuration={"models": models, "permissions": {"rules": RULES}}, files={"tools/unsure.py": UNSURE}
    )


@pytest.fixture(scope="module")
def people(roundel):
    roles = {"ada": "member", "grace": "reviewer", "GRACE": "reviewer", "lin": "admin"}
    keys = {name: roundel.key(role, name) for name, role in roles.items()}
    keys["bot"] = roundel.key("member", "bot", can_delegate=True)
    return {name: Client(roundel.url, key["key"]) for name, key in keys.items()}


@pytest.fixture(autouse=True)
def tidy(roundel):
    yield
    for grant in roundel.client.grants.list():
        roundel.client.grants.revoke(grant.id)
    for id in {review.run for review in roundel.client.reviews.list(status="pending")}:
        roundel.client.runs.get(id).cancel()


@pytest.fixture
def start(roundel, people):
    def start(*members, by="ada"):
        run = people[by].runs.start(team(*members)).wait(60)
        return run, next((review for review in run.reviews if review.status == "pending"), None)

    return start


@pytest.fixture
def vote(people):
    def vote(who, review, decision="approve", **more):
        try:
            return people[who].reviews.decide(review.id, decision, **more).status
        except ApiError as error:
            return error.code

    return vote


def paid(roundel, run):
    return [entry["arguments"]["cents"] for entry in roundel.ledger(roundel.ended(run))]


def test_a_quorum_is_of_different_people_other_than_the_requester(roundel, start, vote):
    run, review = start(refund(500))
    votes = [vote(who, review) for who in ("ada", "grace", "GRACE", "lin", "bot")]
    assert (votes, paid(roundel, run)) == (
        ["not_eligible", "pending", "already_voted", "decided", "review_decided"],
        [500],
    )
    assert [each["principal"] for each in roundel.events(run, "review.decided")[0]["data"]["votes"]] == ["grace", "lin"]


def test_one_rejection_decides(roundel, start, vote):
    run, review = start(refund(500))
    assert (vote("grace", review), vote("lin", review, "reject"), paid(roundel, run)) == ("pending", "decided", [])


def test_an_edit_voids_the_votes_before_it_and_is_what_the_next_voter_sees(roundel, start, vote):
    run, review = start(refund(500))
    assert (vote("grace", review), vote("lin", review, "modify", value={"order": "a", "cents": 300})) == (
        "pending",
    ) * 2
    edited = roundel.client.reviews.get(review.id)
    assert (edited.context["arguments"]["cents"], edited.context["original"]["cents"], len(edited.votes)) == (
        300,
        500,
        1,
    )
    assert roundel.client.runs.get(run.id).reviews == run.pause().reviews == run.resume().reviews == (edited,)
    assert vote("grace", review, digest=review.digest) == vote("grace", review) == "stale_digest"
    assert (vote("grace", review, digest=edited.digest), paid(roundel, run)) == ("decided", [300])


def test_a_vote_that_is_sent_again_counts_once_and_never_for_what_was_edited_since(roundel, people, start, vote):
    run, review = start(refund(500))
    edit = vote_call(review.id, {"decision": "modify", "value": {"order": "a", "cents": 900}})
    with ThreadPoolExecutor() as twins:
        assert {len(each.votes) for each in twins.map(people["grace"].send, [edit] * 4)} == {1}
    assert vote("lin", review, "modify", value={"order": "a", "cents": 300}) == "pending"
    now = people["grace"].send(edit)
    assert (now.status, now.value["cents"], [each.principal for each in now.votes]) == ("pending", 300, ["lin"])

    approval = vote_call(review.id, {"decision": "approve", "digest": now.digest})
    with refused(409, "idempotency_key_reused"):
        people["grace"].send(replace(approval, headers=edit.headers))
    assert [people["grace"].send(approval).status for _ in range(2)] == ["decided", "decided"]
    with refused(409, "review_decided"):  # Another person's key of the same text is another key.
        people["bot"].send(approval)
    assert paid(roundel, run) == [300]
    assert len(roundel.sql("SELECT FROM roundel.events WHERE stream = $1 AND type = 'review.voted'", review.id)) == 3


@pytest.mark.parametrize("arrives", [True, False])
def test_a_vote_whose_connection_closes_is_sent_again(roundel, start, monkeypatch, arrives):
    run, review = start(refund())
    send, cuts = httpx2.Client.send, []

    def cut(http, request):
        if cuts and cuts.pop():
            assert not arrives or send(http, request).is_success
            raise httpx2.RemoteProtocolError("Server disconnected without sending a response.")
        return send(http, request)

    with monkeypatch.context() as patch:
        patch.setattr(httpx2.Client, "send", cut)
        cuts.append(True)
        assert len(roundel.client.reviews.decide(review.id, "approve").votes) == 1
    assert paid(roundel, run) == [5]


def test_an_edit_into_a_stricter_rule_is_asked_about_again(roundel, start, vote):
    run, review = start(refund(5))
    vote("ada", review, "modify", value={"order": "a", "cents": 500})
    (again,) = roundel.pending(run)
    assert (again.policy.quorum, again.context["arguments"]["cents"], roundel.ledger(run)) == (2, 500, [])


def test_all_the_rules_that_ask_must_be_met(start, vote):
    _, named = start(refund(500, "named"))
    assert [vote(who, named) for who in ("bot", "grace", "lin")] == ["not_eligible", "pending", "decided"]
    _, senior = start(refund(5, "senior"))
    assert [vote(who, senior) for who in ("ada", "lin")] == ["not_eligible", "decided"]
    _, member = start({"review": "Well?", "policy": {"approvers": ["lin"]}})
    assert [vote(who, member) for who in ("grace", "lin")] == ["not_eligible", "decided"]


def test_a_delegating_key_acts_for_a_person_and_both_are_recorded(roundel, people, start, vote):
    bot = roundel.http_as(roundel.key("member", "bot", can_delegate=True)["key"])
    body = {"definition": team(refund(500))}
    run = roundel.client.runs.get(
        bot.post("/v1/runs", json=body, headers={"Roundel-On-Behalf-Of": "Zo%C3%AB"}).json()["id"]
    )
    (review,) = roundel.pending(run)
    assert (run.started_by, roundel.events(run, "run.started")[0]["data"]["via"]) == ("Zoë", "bot")
    attempts = [
        ("grace", "lin"),
        ("bot", "roundel"),
        ("bot", "ZO\u200bË"),
        ("bot", None),
        ("bot", "grace"),
        ("grace", None),
        ("lin", None),
    ]
    assert [vote(who, review, on_behalf_of=person) for who, person in attempts] == [
        "forbidden", "invalid_request", "not_eligible", "not_eligible", "pending", "already_voted", "decided",
    ]  # fmt: skip
    assert next(run.timeline(type="review.decided")).summary == "Review approved by grace via bot, lin"
    assert vote("bot", start(refund(500), by="bot")[1], on_behalf_of="grace") == "not_eligible"


def test_a_grant_for_the_run_covers_its_later_calls_but_no_quorum_and_no_other_run(roundel, start, vote):
    run = roundel.run(agent("twice", "refund"))
    vote("grace", run.reviews[0], remember="run")
    (large,) = roundel.pending(run)
    (grant,) = roundel.client.grants.list()
    assert ([each["arguments"]["cents"] for each in roundel.ledger(run)], large.policy.quorum) == ([1, 2], 2)
    assert list(run.timeline(type="tool.completed"))[1].why == f"Allowed by {grant.id}."
    assert start(refund())[0].status == "waiting"
    assert (vote("grace", large, remember="workspace"), vote("lin", large, remember="workspace")) == (
        "pending",
        "decided",
    )
    assert list(roundel.client.grants.list()) == [grant]


@pytest.mark.long
def test_a_grant_for_the_workspace_lasts_until_it_is_revoked_or_expires(roundel, start, vote):
    assert roundel.cli("reviews", "decide", start(refund())[1].id, "approve", "--remember", "workspace").returncode == 0
    assert [start(each)[0].status for each in (refund(), refund(order="named"), call("send_email"))] == [
        "succeeded",
        "waiting",
        "waiting",
    ]
    (grant,) = json.loads(roundel.cli("grants", "list", "--json").stdout)
    assert roundel.cli("grants", "revoke", grant["id"]).returncode == 0
    _, review = start(refund())
    assert vote("grace", review, "reject", remember="run") == "invalid_decision"
    vote("grace", review, remember={"scope": "workspace", "seconds": 0.05})
    until(lambda: not list(roundel.client.grants.list()))
    assert start(refund())[0].status == "waiting"


def test_a_grant_does_not_let_its_maker_approve_their_own_runs(start, vote):
    vote("lin", start(refund(order="watched"))[1], remember="workspace")
    assert [start(refund(order="watched"), by=who)[0].status for who in ("ada", "lin")] == ["succeeded", "waiting"]


def test_an_approval_that_the_run_did_not_take_leaves_no_grant(roundel, start, vote):
    for _ in range(12):
        run, review = start(refund())
        with ThreadPoolExecutor(2) as pool:
            voted = pool.submit(vote, "grace", review, remember="run")
            pool.submit(run.cancel)
        assert (voted.result() == "decided") == any(grant.run == run.id for grant in roundel.client.grants.list())


def test_a_grant_does_not_cover_running_a_call_again(roundel, start, vote):
    vote("lin", start(call("unsure"))[1], remember="workspace")
    _, doubt = start(call("unsure"))
    assert (doubt.kind, vote("ada", doubt, "retry"), vote("ada", doubt)) == ("unknown_outcome", *["not_eligible"] * 2)


def test_a_handler_that_raises_or_gives_no_decision_leaves_its_review_pending(roundel, caplog):
    run = roundel.client.runs.start(team(*map(refund, range(1, 6)), strategy="parallel", on_error="continue"))
    roundel.pending(run, 5)
    answers, seen = {2: True, 3: "approve", 4: Ballot(decision="modify", value={"order": "a", "cents": 40})}, []

    async def handler(review):
        seen.append(review.id)
        return (answers | {5: None})[review.context["arguments"]["cents"]]

    with ThreadPoolExecutor() as pool:
        handling = pool.submit(run.handle, handler)
        until(lambda: len(seen) == 5 and len(roundel.ledger(run)) == 2)
        left = roundel.pending(run)
        for review in left:
            roundel.client.reviews.decide(review.id, "reject")
        handling.result()
    assert sorted(review.context["arguments"]["cents"] for review in left) == [1, 2, 5]
    assert (sorted(paid(roundel, run)), caplog.text.count("cast no vote")) == ([3, 40], 2)


def test_the_async_client_has_handlers_too(roundel):
    async def main():
        async with AsyncClient(roundel.url, KEY) as client:
            run = await client.runs.start(team(refund(1), refund(2)))
            await run.handle(lambda review: "approve")
            return await run.result()

    assert asyncio.run(main()) == "refunded 2 for a"


def test_the_inbox_shows_a_diff_and_the_policy_and_takes_decisions(roundel, start):
    (roundel.project / "notes.txt").write_text("".join(f"line {n}\r\n" for n in range(100)), "utf-16", newline="")
    edit, _ = start(call("edit_file", path="notes.txt", old_string="line 50", new_string="fifty\x1b[2J"))
    large, _ = start(refund(500))
    environment = clean_environment(ROUNDEL_URL=roundel.url, ROUNDEL_API_KEY=KEY, NO_COLOR="1", TERM="dumb")
    with Terminal([*ROUNDEL, "reviews", "--watch"], env=environment) as terminal:
        terminal.expect("@@ -48,7 +48,7 @@").expect("│ -line 50").expect("│ +fifty\\u001b[2J").expect("later? ").type(
            "a"
        )
        terminal.expect("Needs 2 people; not ada.").expect("later? ").type("a").expect("1 of 2 votes")
        write, _ = start(call("write_file", path="new.txt", content="Hello\n"))
        terminal.expect("--- /dev/null").expect("+Hello").expect("later? ").type("always").expect("It made grt_")
    assert [each.status for each in (roundel.ended(edit), large.wait(), roundel.ended(write))] == [
        "succeeded",
        "waiting",
        "succeeded",
    ]


@pytest.mark.long
def test_tools_are_listed_and_called_under_the_same_permissions(roundel):
    assert "order, cents" in roundel.cli("tools", "list").stdout
    assert roundel.cli("tools", "call", "echo", '{"value": "${input}"}').stdout == "${input}\n"
    for arguments, complaint in (
        (["ecko"], "Did you mean 'echo'"),
        (["filler", '{"size": "x"}'], "do not fit"),
        (["echo", "1"], "JSON object"),
    ):
        done = roundel.cli("tools", "call", *arguments)
        assert (done.returncode, complaint in done.stderr) == (1, True)
