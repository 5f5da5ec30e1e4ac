import socket
from urllib.parse import urlsplit

import nats
import pytest

from roundel_stack import Nats, StackError
from roundel_stack.processes import list_processes
from tests.stack.cluster import nats_cluster, once_elected
from tests.stack.observing import mode, survivors


async def streams(bus, *, add=None):
    async with await nats.connect(bus.url) as client:
        if add:
            await client.jetstream().add_stream(name=add)
        return [stream.config.name for stream in await client.jetstream().streams_info()]


async def test_streams_and_the_address_outlive_a_kill(bus):
    bus.start()
    url, pid = bus.url, bus.pid
    await streams(bus, add="events")
    bus.kill()
    assert bus.pid is None and not survivors([pid])
    bus.start()
    assert (bus.url, await streams(bus)) == (url, ["events"])


async def test_a_wipe_needs_a_stopped_server_and_deletes_only_the_streams(bus):
    bus.start()
    url = bus.url
    await streams(bus, add="events")
    with pytest.raises(StackError, match="Stop it"):
        bus.wipe()
    bus.stop()
    bus.wipe()
    bus.start()
    assert (bus.url, await streams(bus)) == (url, [])


def test_the_password_is_required_and_private(bus):
    bus.start()
    address = urlsplit(bus.url)
    with socket.create_connection((address.hostname, address.port), timeout=10) as client:
        client.sendall(b"CONNECT {}\r\nPING\r\n")
        assert b"Authorization Violation" in client.makefile("rb").read()
    assert not any(address.password in process.command for process in list_processes())
    holders = [path for path in bus.folder.iterdir() if path.is_file() and address.password in path.read_text()]
    assert {mode(path) for path in holders} == {0o600}


async def test_a_port_that_was_taken_meanwhile_is_replaced(bus):
    bus.start()
    before = urlsplit(bus.url)
    bus.stop()
    with socket.create_server((before.hostname, before.port)):
        bus.start()
    assert urlsplit(bus.url).port != before.port
    assert await streams(bus) == []


def test_a_failure_to_start_quotes_the_log(tmp_path):
    with pytest.raises(StackError, match='unknown field "nonsense"'):
        Nats(tmp_path, extra_config="nonsense: 1").start()


async def test_a_cluster_of_three_outlives_one_node(tmp_path):
    async with nats_cluster(tmp_path) as nodes, await nats.connect(nodes[0].url) as client:
        jetstream = client.jetstream(timeout=1)
        await once_elected(lambda: jetstream.add_stream(name="events", num_replicas=3))
        await once_elected(lambda: jetstream.publish("events", b"before"))
        nodes[2].kill()
        assert (await once_elected(lambda: jetstream.publish("events", b"after"))).seq > 1
