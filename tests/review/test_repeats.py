"""A person at a terminal decides a real repeat."""

import pytest

from tests.support.deployment import KEY, ROUNDEL, agent, call, clean_environment, script
from tests.support.terminal import Terminal

REFUND = call("refund", order="1042", cents=4999)


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    models = {"default": script([REFUND], [REFUND], "Refunded.")}
    roundel = deploy_for_module("dev", configuration={"models": models, "permissions": {"tools": {"refund": "allow"}}})
    roundel.client.definitions.apply([agent("default", "refund", name="forgetful")])
    return roundel


@pytest.mark.parametrize(("answer", "refunds"), [("a", 2), ("r", 1)])
def test_run_asks_before_an_allowed_write_is_made_again(roundel, answer, refunds):
    environment = clean_environment(ROUNDEL_URL=roundel.url, ROUNDEL_API_KEY=KEY)
    with Terminal([*ROUNDEL, "run", "forgetful", "Refund 1042"], env=environment) as terminal:
        terminal.expect("The earlier call").expect("It succeeded.").expect("refunded 4999 for 1042")
        terminal.expect("[a]pprove (Run it again), [r]eject (Use the earlier result), abort or later?")
        run = next(roundel.client.runs.list())
        assert f"In {run.id}, step forgetful, at " in terminal.screen
        assert len(roundel.ledger(run, "refund")) == 1
        terminal.type(answer)
        if answer == "r":
            terminal.expect("Why?").type("")
        terminal.expect("Refunded.")
    assert (roundel.ended(run).status, len(roundel.ledger(run, "refund"))) == ("succeeded", refunds)
