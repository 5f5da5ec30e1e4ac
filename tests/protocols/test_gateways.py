"""A Python workflow behind every protocol, on two gateways, of which one goes away."""

import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.protocols.shop import decide, done, review_about, runs_about, unique
from tests.protocols.test_every_protocol import PROTOCOLS, json_rpc
from tests.support.deployment import SERVICES
from tests.support.waiting import until

pytestmark = pytest.mark.long
WORKFLOW = """
from ledger_tools import refund, send_email
from roundel import WorkflowContext, workflow


@workflow
async def settle(ctx: WorkflowContext, order: str) -> list[str]:
    return [await ctx.call(send_email, to=order), await ctx.call(refund, order=order, cents=5)]
"""


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_a_retry_at_another_gateway_takes_the_run_up(deploy, how):
    expose = {"definitions": ["settle"], "wait_seconds": 600}
    configuration = {"expose": expose, "permissions": {"tools": {"send_email": "allow"}}}
    roundel = deploy(*SERVICES, "gateway", configuration=configuration, files={"workflows/settle.py": WORKFLOW})
    assert roundel.cli("apply").returncode == 0
    key = roundel.key("member", "ada")["key"]
    leaving, orders = roundel.of("gateway")[1], {name: unique() for name in PROTOCOLS}

    def send(name, url):
        return PROTOCOLS[name].send(SimpleNamespace(url=url), key, orders[name], "settle")

    with ThreadPoolExecutor(len(orders)) as pool:
        first = {name: pool.submit(send, name, leaving.url) for name in orders}
        for order in orders.values():
            review_about(roundel, order)
        until(lambda: first["a2a"].done() and first["ag-ui"].done())
        getattr(leaving, how)()
    for name in ("openai", "mcp"):
        assert first[name].exception() if how == "kill" else "Send the same request again" in first[name].result().text
    for name, order in orders.items():
        roundel.ended(SimpleNamespace(id=decide(roundel, order).run))
        assert f"refunded 5 for {order}" in send(name, roundel.url).text
        assert (len(runs_about(roundel, order)), len(done(roundel, order))) == (1, 2)
    assert roundel.logged("error") == []


def test_a_cancellation_counts_at_any_gateway_and_after_the_answer(deploy):
    roundel = deploy(*SERVICES, "gateway", configuration={"expose": {"tools": ["echo"]}})
    key = roundel.key("member", "ada")["key"]

    def call():
        sent = PROTOCOLS["mcp"].send(roundel, key, json=json_rpc("tools/call", name="echo", arguments={"value": 1}))
        return re.findall(r"run_\w+", sent.text)[-1]

    first, cancelled = call(), {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    assert PROTOCOLS["mcp"].send(roundel.of("gateway")[1], key, json=cancelled).status_code == 202
    assert first == call() != call()
