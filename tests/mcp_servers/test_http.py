"""Servers over Streamable HTTP on loopback, in the current revision and in the one with sessions."""

import pytest

from tests.support.deployment import call, team
from tests.support.mcp_peers import TOKEN, HttpPeer
from tests.support.waiting import until

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def peers(tmp_path_factory):
    peers = {name: HttpPeer(tmp_path_factory.mktemp(name), name).start() for name in ("current", "legacy")}
    yield peers
    for peer in peers.values():
        peer.kill()


@pytest.fixture(scope="module")
def roundel(deploy_for_module, peers):
    servers = {name: peer.entry() for name, peer in peers.items()}
    servers["stranger"] = peers["current"].entry(headers={"Authorization": "Bearer another-token"})
    servers["unset"] = peers["current"].entry(headers={"Authorization": "${NO_SUCH_TOKEN}"})
    configuration = {"mcp_servers": servers, "permissions": {"tools": {"*": "allow"}}}
    roundel = deploy_for_module("dev", configuration=configuration, environment={"SERVER_TOKEN": TOKEN})
    until(lambda: roundel.of("dev")[0].metric("roundel_mcp_server_up") == 2)
    return roundel


@pytest.fixture(params=["current", "legacy"])
def name(request):
    return request.param


def test_calls_carry_the_headers_and_run_together(roundel, peers, name):
    run = roundel.client.runs.start(team(*[call(f"{name}__look", gate="all")] * 10, strategy="parallel"))
    until(lambda: len(peers[name].noted("look", gate="all")) == 10)
    peers[name].open_gate("all")
    assert set(run.result(30).values()) == {"did look"}
    assert (peers[name].folder / "session").exists() == (name == "legacy")


def test_an_answer_beyond_the_sdks_usual_limit_arrives_whole(roundel, name):
    assert len(roundel.run(team(call(f"{name}__look", how="flood", cents=1_500_000))).output) == 1_500_000


def test_a_cancelled_read_is_stopped_on_its_server(roundel, peers, name):
    run = roundel.client.runs.start(team(call(f"{name}__look", gate="cancel")))
    until(lambda: peers[name].noted("look", gate="cancel"))
    run.cancel()
    assert until(lambda: peers[name].noted("stopped", gate="cancel"), 10)


def test_a_write_that_is_refused_its_key_fails_and_asks_nobody(roundel, peers, name):
    (peers[name].folder / "revoked").touch()
    run = roundel.run(team(call(f"{name}__send")))
    (peers[name].folder / "revoked").unlink()
    assert (run.reviews, "HTTP 401" in run.error.message) == ((), True)


def test_a_server_dies_in_a_write_stays_away_and_returns_and_nothing_is_repeated(roundel, peers, name):
    peer = peers[name]
    died = roundel.run(team({**call(f"{name}__send", how="die"), "retries": 3}))
    peer.kill()
    away = roundel.run(team(call(f"{name}__send", cents=1)))
    peer.start()
    back = roundel.run(team(call(f"{name}__send", cents=2)))
    assert (died.reviews[0].kind, back.output) == ("unknown_outcome", "did send")
    assert (away.reviews, "the call was not sent" in away.error.message) == ((), True)
    assert [len(peer.noted("send", **which)) for which in ({"how": "die"}, {"cents": 1}, {"cents": 2})] == [1, 0, 1]


def test_a_wrong_key_and_a_missing_variable_are_each_reported_with_a_remedy(roundel):
    problems = {entry.get("server"): entry.get("problem") for entry in reversed(roundel.logged("error"))}
    assert problems["stranger"].startswith("It answered HTTP 401. Check `url` and `headers`")
    assert problems["unset"].startswith("The variable NO_SUCH_TOKEN is not set.")
