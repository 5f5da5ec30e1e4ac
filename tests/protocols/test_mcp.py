"""MCP, with the Python SDK: over HTTP and stdio, in the present revision and in that with a handshake."""

import asyncio
import json
import subprocess
from contextlib import asynccontextmanager

import httpx2
import pytest
from jsonschema import Draft202012Validator
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from roundel_stack.ports import free_port
from tests.protocols.shop import EXPOSED, GATES, ORDER, TOOLS, VERDICT, decide, done, review_about, runs_about, unique
from tests.support.deployment import KEY, ROUNDEL, clean_environment
from tests.support.waiting import until

pytestmark = pytest.mark.long
EVERY_WAY = pytest.mark.parametrize("way", ["http auto", "http legacy", "stdio auto", "stdio legacy"])


@pytest.fixture
def connect(roundel, key):
    @asynccontextmanager
    async def connect(way="http auto", key=key):
        transport, mode = way.split()
        environment = clean_environment(ROUNDEL_URL=roundel.url, ROUNDEL_API_KEY=key)
        stdio = StdioServerParameters(command=ROUNDEL[0], args=[*ROUNDEL[1:], "mcp"], env=environment)
        async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=60) as http:
            server = stdio if transport == "stdio" else streamable_http_client(f"{roundel.url}/mcp", http_client=http)
            async with Client(server, mode=mode) as client:
                assert client.protocol_version == {"auto": "2026-07-28", "legacy": "2025-11-25"}[mode]
                yield client

    return connect


def said(result):
    return " ".join(block.text for block in result.content)


async def result_of(client, tool, arguments):
    while (result := await client.call_tool(tool, arguments)).meta["roundel/status"] == "waiting":
        pass
    return result


@EVERY_WAY
async def test_definitions_and_tools_are_listed_and_called_with_their_schemas(connect, way):
    async with connect(way) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert list(tools) == [*EXPOSED, *TOOLS]
        assert (tools["judge"].input_schema, tools["judge"].output_schema) == (ORDER, VERDICT)
        assert [tools[name].annotations.read_only_hint for name in ("look", "refund")] == [True, False]
        lists = Draft202012Validator(tools["lists"].input_schema)
        assert lists.is_valid({"input": [{"order": "7"}]}) and not lists.is_valid({"input": [{}]})
        assert (await client.call_tool("judge", {"order": "7"})).structured_content == {"cents": 7}
        assert (await client.call_tool("counter", {"input": "{}"})).structured_content == {"cents": 7}
        odd = "${input} \u2028 é\n"
        assert said(await client.call_tool("echo", {"value": odd})) == odd
        progress = []

        async def note(at, total, message):
            progress.append((at, message))

        await client.call_tool("support", {"input": f"mail {unique()}"}, progress_callback=note)
        assert "Calling send_email" in dict(progress).values() and progress == sorted(dict(progress).items())
        with pytest.raises(MCPError, match="is exposed"):
            await client.call_tool("flaky", {"failures": 0})


@EVERY_WAY
async def test_a_call_that_waits_outlasts_the_timeout_and_is_picked_up(roundel, connect, way):
    call = {"order": (order := unique()), "cents": 500}
    async with connect(way) as client:
        with pytest.raises(MCPError, match="imed out"):
            await client.call_tool("refund", call, read_timeout_seconds=0.5)
        review = review_about(roundel, order)
        waiting = await client.call_tool("refund", {"seconds": 0, **call})
        assert waiting.is_error and review.id in said(waiting) and done(roundel, order) == []
    decide(roundel, order)
    async with connect(way) as client:
        results = [await result_of(client, "refund", call) for _ in range(2)]
    assert [each.content[0].text for each in results] == [f"refunded 500 for {order}"] * 2
    assert "Nothing ran again" in said(results[1])
    (run,) = runs_about(roundel, order)
    assert (run.target, run.started_by, len(done(roundel, order))) == ("refund", "ada", 1)


async def test_an_approval_that_comes_soon_answers_the_open_call(roundel, connect):
    async with connect() as client:
        calling = asyncio.create_task(result_of(client, "support", {"input": f"refund {(order := unique())}"}))
        await asyncio.to_thread(decide, roundel, order, "modify", value={"order": order, "cents": 5})
        assert f"refunded 5 for {order}" in said(await calling)


@EVERY_WAY
async def test_a_call_that_only_reads_is_not_started_twice_nor_answered_from_the_past(roundel, connect, way):
    async with connect(way) as client:
        call = {"input": f"slow {(gate := unique())}"}
        with pytest.raises(MCPError, match="imed out"):
            await client.call_tool("support", call, read_timeout_seconds=0.5)
        (run,) = until(lambda: runs_about(roundel, gate))
        await client.list_tools()  # Which follows the cancellation.
        GATES[gate].set()
        roundel.ended(run)
        await asyncio.to_thread(until, lambda: roundel.of("dev")[0].metric("roundel_http_requests_open") == 0)
        runs = [(await client.call_tool("support", call)).meta["roundel/run"] for _ in range(2)]
        assert runs[0] == run.id != runs[1]


@pytest.mark.parametrize("way", ["http legacy", "stdio auto"])
async def test_a_write_is_made_a_second_time_only_on_purpose(roundel, connect, way):
    async with connect(way) as client:
        first = await client.call_tool("send_email", call := {"to": (to := unique())})
        again = {**call, "roundel_repeat": (run := first.meta["roundel/run"])}
        assert f'"roundel_repeat": "{run}"' in said(await client.call_tool("send_email", call))
        assert (await client.call_tool("send_email", again)).is_error and decide(roundel, to).kind == "repeat"
        assert (
            len({(await result_of(client, "send_email", it)).meta["roundel/run"] for it in (again, again, call)}) == 1
        )
        assert len(done(roundel, to)) == 2
        assert "Give the id" in said(await client.call_tool("send_email", {**call, "roundel_repeat": True}))


async def test_an_older_client_that_may_have_stopped_listening_repeats_not_even_a_declared_write(roundel, connect):
    async def run_of(client, **arguments):
        return (await client.call_tool("upsert", arguments)).meta["roundel/run"]

    key = roundel.key("member", unique())["key"]
    async with connect("http legacy", key) as older, connect(key=key) as newer:
        assert (first := await run_of(older)) == await run_of(older)
        assert first != (second := await run_of(older, roundel_repeat=first))
        assert second == await run_of(older, roundel_repeat=first) != await run_of(newer)


@pytest.fixture
def later(deploy):
    """A Roundel for which the minutes after a call are always over."""
    configuration = {"expose": {"tools": ["send_email", "refund"], "wait_seconds": 0}}
    roundel = deploy(configuration=configuration | {"permissions": {"tools": {"send_email": "allow"}}})
    no_window = "import datetime, roundel_gateway.protocols.run_starts as it; it._RETRY_WINDOW = datetime.timedelta()"
    roundel.start("dev", **roundel.patched(no_window))
    return roundel


async def test_later_the_same_write_or_a_rejected_one_asks_a_person(later):
    roundel = later
    http = httpx2.AsyncClient(headers=roundel.http.headers, timeout=60)
    async with http, Client(streamable_http_client(f"{roundel.url}/mcp", http_client=http)) as client:
        assert not (await client.call_tool("send_email", {"to": "bo"})).is_error
        for decision, sent in ("reject", 1), ("reject", 1), ("approve", 2):
            assert (await client.call_tool("send_email", {"to": "bo"})).is_error
            assert decide(roundel, "bo", decision).kind == "repeat"
            assert "sent to bo" in said(await result_of(client, "send_email", {"to": "bo"}))
            assert len(done(roundel, "bo")) == sent
        await client.call_tool("refund", call := {"order": "no-1", "cents": 1})
        decide(roundel, "no-1", "reject", feedback="Never.")
        await asyncio.to_thread(roundel.restart)
    http = httpx2.AsyncClient(headers=roundel.http.headers, timeout=60)
    async with http, Client(streamable_http_client(f"{roundel.url}/mcp", http_client=http)) as client:
        assert "Never." in said(await result_of(client, "refund", call))
        await client.call_tool("refund", call)
        assert review_about(roundel, "no-1").context["earlier"]["outcome"] == "rejected"


async def test_a_key_in_meta_or_another_principal_makes_another_call(roundel, connect):
    call = {"to": (to := unique())}
    async with connect() as client, connect(key=roundel.key("member", "grace")["key"]) as other:
        for key in "aab":
            await client.call_tool("send_email", call, meta={"roundel/idempotency-key": to + key})
        assert len(done(roundel, to)) == 2
        runs = {(await each.call_tool("send_email", call)).meta["roundel/run"] for each in (client, other)}
        assert len(runs) == 2


async def test_denials_and_wrong_arguments_are_results_that_say_why(roundel, connect):
    async with connect() as client:
        for tool, arguments, cause in (
            ("pay", {}, "does not permit"),
            ("refund", {"order": "1", "cents": "5"}, "not of type 'integer'"),
            ("refund", {"order": "1", "cents": 5, "approved": True}, "approved"),
            ("support", {"text": "hi"}, "Give one argument, `input`"),
            ("judge", {}, "'order' is a required property"),
            ("support", {"input": "fail"}, "The model will not"),
        ):
            result = await client.call_tool(tool, arguments)
            assert result.is_error and cause in said(result), result
    assert roundel.ledger(tool="pay") == []


def test_the_command_keeps_digits_and_answers_every_request(roundel, key):
    def answers(*lines, **variables):
        environment = clean_environment(**{"ROUNDEL_URL": roundel.url, "ROUNDEL_API_KEY": key} | variables)
        ran = subprocess.run([*ROUNDEL, "mcp"], input="\n".join(lines), env=environment, capture_output=True, text=True)
        assert (ran.returncode, ran.stderr) == (0, "")
        return list(map(json.loads, ran.stdout.splitlines()))

    call = '{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"echo","arguments":{"value":%s}}}'
    broken, echoed = answers("{", "", call % "2.000000000000000075")
    assert (broken["error"]["code"], echoed["result"]["content"][0]["text"]) == (-32700, "2.000000000000000075")
    (refused,) = answers(call % 1, ROUNDEL_API_KEY="rk_wrong")
    (away,) = answers(call % 1, ROUNDEL_URL=f"http://127.0.0.1:{free_port()}")
    assert (refused["id"], away["id"]) == (7, 7)
    assert "key" in refused["error"]["message"] and "does not answer" in away["error"]["message"]


@pytest.mark.long
def test_with_no_key_the_command_calls_as_a_member_of_its_own_or_refuses(roundel, tmp_path):
    def ran(folder):
        call = '{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"echo","arguments":{"value":"keyless"}}}'
        environment = clean_environment(ROUNDEL_URL=roundel.url, XDG_CONFIG_HOME=str(tmp_path))
        options = {"input": call, "env": environment, "capture_output": True, "text": True}
        return subprocess.run([*ROUNDEL, "mcp", "--project", folder], **options)

    (tmp_path / "roundel").mkdir()
    (tmp_path / "roundel/logins.json").write_text(json.dumps({roundel.url: roundel.key("reviewer", "lin")["key"]}))
    refused = ran(tmp_path)
    assert (refused.returncode, refused.stdout) == (1, "") and "roundel keys create assistant" in refused.stderr

    (tmp_path / ".roundel").mkdir()
    (tmp_path / ".roundel/client.json").write_text(json.dumps({"url": roundel.url, "key": KEY}))
    run = roundel.client.runs.get(json.loads(ran(tmp_path).stdout)["result"]["_meta"]["roundel/run"])
    (key,) = (each for each in roundel.client.keys.list() if each.principal == "mcp")
    assert (run.started_by, run.output, key.role, bool(key.revoked_at)) == ("mcp", "keyless", "member", True)
