"""The connection to a model's server: TLS, proxies, passwords, broken HTTP, and closing."""

import asyncio
import base64
import gc
import ssl
import time
from contextlib import asynccontextmanager

import pytest
import trustme

from roundel_models.errors import ErrorClass
from tests.support.adapters import Adapter, each_format, fake
from tests.support.fake_models import Says
from tests.support.waiting import until

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
EVENT = b'data: {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}\n\n'
WHOLE = HEAD + b"%x\r\n%b\r\n" % (len(EVENT), EVENT)


@asynccontextmanager
async def raw_server(*writes, tls=None, lingers=False):
    """Gives the settings of a model whose server writes these bytes, and hangs up.

    One that `lingers` hangs up only when the next request arrives.
    """

    async def serve(reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
        for each in writes:
            writer.write(each)
            await asyncio.sleep(0.01 * (each is HEAD))  # So that what follows is read apart from it.
        await reader.read(int(lingers))
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as server:
        url = f"http{'s' * bool(tls)}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        yield {"provider": "openai-compatible", "model": "m", "base_url": url}


async def test_a_certificate_must_be_trusted(tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    async with raw_server(WHOLE, tls=tls) as config:
        error = await Adapter(config).failure()
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert (await Adapter(config).ask()).message.text == "Hi"
    assert (error.kind, "certificate verify failed" in str(error)) == (ErrorClass.UNREACHABLE, True)


@pytest.mark.parametrize("comments", [0, 1000])
async def test_a_whole_answer_counts_though_its_connection_then_breaks(comments):
    padding = b"%x\r\n:%b\n\r\n" % (1002, b"x" * 1000) * comments
    async with raw_server(HEAD, padding, WHOLE.removeprefix(HEAD)) as config:
        adapter = Adapter(config)
        assert {(await adapter.ask()).message.text for _ in range(10)} == {"Hi"}


async def test_a_request_that_meets_a_connection_which_the_server_closes_is_sent_on_another():
    async with raw_server(WHOLE + b"0\r\n\r\n", lingers=True) as config:
        adapter = Adapter(config)
        for at_once in (1, 1, 3, 1):
            replies = await asyncio.gather(*(adapter.ask() for _ in range(at_once)))
            assert {reply.message.text for reply in replies} == {"Hi"}


@pytest.mark.parametrize(
    "written", [[], [b"Hello\r\n\r\n"], [HEAD + b"no size\r\n"], [HEAD, b"no size\r\n"], [HEAD, b"ff\r\ndata"]]
)
async def test_broken_http_is_an_outage(written):
    async with raw_server(*written) as config:
        error = await asyncio.wait_for(Adapter(config | {"silence_seconds": 0.3}).failure(), 30)
    assert error.kind.is_outage


async def test_a_reply_may_take_longer_than_the_silence_that_is_allowed():
    words = (time.sleep(0.02) or "a" for _ in range(60))
    with fake("openai", Says(words)) as server:
        assert (await Adapter(server.config(silence_seconds=0.5)).ask()).message.text == "a" * 60


@each_format
async def test_a_password_in_the_address_is_sent_as_basic_authentication(format):
    with fake(format, Says("Hi")) as server:
        await Adapter(server.config(base_url=server.url.replace("//", "//me:sesame@"))).ask()
    assert server.headers[0]["authorization"] == f"Basic {base64.b64encode(b'me:sesame').decode()}"


@each_format
async def test_the_environments_proxy_is_used(format, monkeypatch):
    with fake(format) as server, fake(format) as proxy:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("no_proxy", "")
        await Adapter(server.config()).failure()
    assert (server.headers, server.url in proxy.refused[0]) == ([], True)


@each_format
async def test_a_provider_that_is_dropped_closes_its_connections_without_complaint(format, caplog):
    with fake(format, Says("Hi")) as server:
        adapter = Adapter(server.config())
        await adapter.ask()
        assert server.connections
        adapter.cycle, adapter = adapter, None
        gc.collect()
        await asyncio.to_thread(until, lambda: not server.connections, 4)  # An idle one would expire after five.
        gc.collect()
    assert "Unclosed" not in caplog.text
