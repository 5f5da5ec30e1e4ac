from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from roundel import ApiError, AsyncClient
from tests.support.deployment import KEY, call, team
from tests.support.refusals import refused
from tests.support.waiting import until


def roles(things):
    return [each.role for each in things.list()]


def test_a_members_keys_follow_their_role_on_every_gateway(roundel, space):
    ada = space.client_of(space.key("Ada", "viewer"), roundel.second)
    with refused(403, "forbidden"):
        ada.runs.start(team(call("echo")))
    space.client.members.set("ADA ", "member")
    ada.runs.start(team(call("echo")))
    space.client.members.set("ada", "reviewer")
    with refused(403, "forbidden"):
        ada.runs.start(team(call("echo")))
    assert [(member.principal, member.role) for member in ada.members.list()] == [("Ada", "reviewer")]
    assert space.key("ada").role == "reviewer"


def test_a_narrow_key_never_grows_past_what_it_was_made_with(space):
    space.key("ada", "reviewer"), space.key("ada", "admin"), space.key("ada", "member")
    assert roles(space.client.members) == ["admin"]
    space.client.members.set("ada", "viewer")
    assert roles(space.client.keys) == ["viewer"] * 3
    space.client.members.set("ada", "owner")
    assert roles(space.client.keys) == ["reviewer", "owner", "member"]


@pytest.mark.parametrize("name", ["ada", "ci/déploy?#%2F", "..", "\ufdfa" * 200], ids=range(4))
def test_a_removed_members_keys_stay_dead_though_they_come_back(roundel, space, name):
    theirs = space.client_of(space.key(name, "member"), roundel.second)
    space.client.members.remove(name)
    assert roles(space.client.members) == []
    assert space.client.members.set(name, "member").principal == name
    with refused(401, "invalid_key"):
        list(theirs.runs.list())


def test_what_is_no_member_is_refused_by_name(space):
    with refused(404, "member_not_found"):
        space.client.members.remove("nobody")
    for name, role in [
        ("roundel", "viewer"),
        ("Admin", "viewer"),
        ("nul\0", "viewer"),
        ("", "viewer"),
        ("ada", "king"),
    ]:
        with refused(422, "invalid_request"):
            space.client.members.set(name, role)


def test_nobody_raises_their_own_rights_or_reaches_above_them(space):
    hour = datetime.now(UTC) + timedelta(hours=1)
    owners_key, ada = space.key("grace", "owner"), space.join("ada", "admin", expires_at=hour)
    for attempt in (
        lambda: ada.members.set("ada", "owner"),
        lambda: ada.members.set("friend", "owner"),
        lambda: ada.members.set("GRACE", "viewer"),
        lambda: ada.members.remove("grace"),
        lambda: ada.keys.create("ada", "owner", expires_at=hour),
        lambda: ada.keys.create("grace", "viewer"),
        lambda: ada.keys.create("bot", can_delegate=True),
        lambda: ada.keys.create("Ada"),
        lambda: ada.keys.revoke(owners_key.id),
        lambda: ada.workspaces.set_limits(space.id),
    ):
        with refused(403, "forbidden"):
            attempt()
    assert ada.keys.create("ada", expires_at=hour).role == ada.members.set("friend", "admin").role == "admin"


def test_the_last_owner_stays_even_when_all_step_down_at_once(roundel, space):
    names = ["ada", "grace", "edsger", "barbara"]
    owners = [
        space.client_of(space.key(name, "owner"), (roundel.url, roundel.second)[nth % 2])
        for nth, name in enumerate(names)
    ]

    def step_down(owner, name):
        with suppress(ApiError):
            owner.members.set(name, "viewer")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(step_down, owners, names))
    assert sorted(roles(space.client.members)) == ["owner", "viewer", "viewer", "viewer"]
    with refused(409, "last_owner"):
        space.client.members.remove(
            next(each.principal for each in space.client.members.list() if each.role == "owner")
        )


def test_a_personal_workspace_has_only_its_owner(new_space):
    with refused(422, "invalid_request", "owner"):
        new_space(kind="personal")
    space = new_space(kind="personal", owner="ada")
    ada = space.join("ada", None)
    assert [(each.id, each.kind) for each in ada.workspaces.list()] == [(space.id, "personal")]
    assert {"default", space.id} <= {each.id for each in space.client.workspaces.list()}
    for attempt in (lambda: ada.members.set("grace", "viewer"), lambda: ada.keys.create("grace")):
        with refused(409, "personal_workspace"):
            attempt()
    assert ada.keys.create("ada", "viewer").role == "viewer"


def test_a_removed_members_schedules_and_triggers_start_nothing_until_they_are_back(space):
    ada, admin = space.join("ada", "member"), space.client
    nodes = [
        {"id": "on", "type": "trigger", "event": "workspace.limits_set"},
        {"id": "do", "type": "tool", "tool": "echo"},
    ]
    watcher = {"name": "watcher", "nodes": nodes, "edges": [{"from": "on", "to": "do"}]}
    ada.definitions.apply([team(call("echo")), watcher])
    ada.schedules.create("often", "team", cron="* * * * * *")
    admin.members.remove("Ada")
    admin.workspaces.set_limits(space.id, active_runs=100)
    assert next(admin.events(type="trigger.failed")).data["error"]["code"] == "maker_barred"
    failed = next(admin.events(type="schedule.failed"))
    assert failed.data["error"]["code"] == "maker_barred"
    assert [run for run in admin.runs.list() if run.target == "watcher" or run.created_at > failed.time] == []
    admin.members.set("ada", "member")
    until(lambda: [run for run in admin.runs.list(target="team") if run.created_at > failed.time])
    admin.schedules.delete("often")


def test_triggers_outlast_a_rotation_of_their_makers_keys_and_not_the_revocation_of_the_last(space):
    admin, old, new = space.client, space.key("ada", "member"), space.key("Ada", "member")
    nodes = [{"id": "on", "type": "trigger", "event": "workspace.key_*"}, {"id": "do", "type": "tool", "tool": "echo"}]
    space.client_of(old).definitions.apply([{"name": "watcher", "nodes": nodes, "edges": [{"from": "on", "to": "do"}]}])
    admin.keys.revoke(old.id)
    until(lambda: list(admin.runs.list()))
    admin.keys.revoke(new.id)
    assert next(admin.events(type="trigger.failed")).data["error"]["code"] == "maker_barred"
    space.key("ada")
    until(lambda: len(list(admin.runs.list())) == 2)


def test_presence_is_the_same_on_every_gateway_and_expires(roundel, space, new_space):
    run = space.client.runs.start(team({"review": "Well?"}))
    (review,) = until(lambda: list(space.client.reviews.list()))
    ada, grace = space.join("ada", "viewer"), space.client_of(space.key("grace", "viewer"), roundel.second)
    first = ada.presence.announce(run=run.id)
    assert ada.presence.announce(run=run.id, seconds=300).since == first.since
    grace.presence.announce(review=review.id)
    assert [(each.principal, each.review) for each in grace.presence.list(run=run.id)] == [
        ("ada", None),
        ("grace", review.id),
    ]
    assert [each.principal for each in ada.presence.list(review=review.id)] == ["grace"]
    with refused(404, "run_not_found"):
        new_space().client.presence.announce(run=run.id)
    with refused(422, "invalid_request"):
        ada.presence.announce()
    ada.presence.withdraw()
    assert [each.principal for each in grace.presence.list()] == ["grace"]
    grace.presence.announce(review=review.id, seconds=1)
    until(lambda: not list(ada.presence.list()), 20)


async def test_the_async_client_sees_to_access_too(roundel, space):
    async with AsyncClient(roundel.url, KEY, space.id) as client:
        await client.members.set("ada", "reviewer")
        await client.keys.revoke((await client.keys.create("ada")).id)
        assert [(key.role, bool(key.revoked_at)) async for key in client.keys.list()] == [("reviewer", True)]
        assert (await client.workspaces.set_limits(space.id, active_runs=7)).limits.active_runs == 7


def test_an_admin_cannot_approve_alone_with_keys_in_other_names(space):
    def asked(by, **policy):
        return by.runs.start(team({"review": "Pay?", "policy": policy})).wait(30).reviews[0].id

    def made_by(client, name, role="reviewer"):
        return space.client_of(client.keys.create(name, role))

    owner = space.join("olga", "owner")
    eve = made_by(owner, "eve", "admin")
    puppet, second_hand = made_by(eve, "bo"), made_by(made_by(eve, "cy", "admin"), "di")
    review = asked(owner, quorum=2)
    assert puppet.reviews.decide(review, "approve").votes[0].issued_by == ("eve",)
    for voter in (eve, second_hand):
        assert list(voter.reviews.list(decidable_by="me")) == []
        with refused(409, "already_voted", "eve could have cast both"):
            voter.reviews.decide(review, "approve")
    assert made_by(owner, "fay").reviews.decide(review, "approve").status == "decided"
    for review in (asked(eve, exclude_requester=True), asked(owner, approvers=["bo"])):
        with refused(403, "not_eligible", "counts as eve's too"):
            puppet.reviews.decide(review, "approve")
