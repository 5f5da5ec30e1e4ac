"""MCP, with the command line of the official inspector."""

import json
import sys
from pathlib import Path

import pytest

from tests.protocols.javascript import node
from tests.protocols.shop import EXPOSED, TOOLS, decide, done, runs_about, unique


@pytest.fixture(params=["http", "stdio"])
def inspect(request, roundel, key, tmp_path):
    over_http = [f"{roundel.url}/mcp", "--transport", "http", "--header", f"Authorization: Bearer {key}"]
    command = Path(sys.executable).with_name("roundel")
    over_stdio = [command, "mcp", "-e", f"ROUNDEL_URL={roundel.url}", "-e", f"ROUNDEL_API_KEY={key}"]

    def inspect(method, *more):
        server = over_http if request.param == "http" else over_stdio
        ran = node.run("node_modules/.bin/mcp-inspector", "--cli", *server, "--method", method, *more, HOME=tmp_path)
        assert ran.stdout, ran.stderr
        return json.loads(ran.stdout)

    return inspect


def test_the_inspector_lists_calls_and_picks_up(roundel, inspect):
    assert [tool["name"] for tool in inspect("tools/list")["tools"]] == [*EXPOSED, *TOOLS]
    assert inspect("tools/call", "--tool-name", "judge", "--tool-arg", "order=x")["structuredContent"] == {"cents": 7}
    call = "tools/call", "--tool-name", "refund", "--tool-arg", f"order={(order := unique())}", "--tool-arg", "cents=5"
    assert "waits for a person" in inspect(*call)["content"][0]["text"]
    decide(roundel, order)
    assert inspect(*call)["content"][0]["text"] == f"refunded 5 for {order}"
    assert (len(runs_about(roundel, order)), len(done(roundel, order))) == (1, 1)
