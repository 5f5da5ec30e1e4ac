"""JetStream as its official chart sets it up: with a disk, and no memory store."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from roundel_bus.connection import Connection
from roundel_bus.credentials import Credentials, NatsRefused
from roundel_bus.streams import WORK, Streams
from roundel_contracts.problems import Unavailable
from tests.deploy.real import servers

NO_MEMORY = "max_memory_store: 0, max_file_store: 2GB"
NODES = [1, pytest.param(3, marks=pytest.mark.long)]


@asynccontextmanager
async def connected(folder, nodes, jetstream):
    with servers.nats(folder / "nats", nodes=nodes, jetstream=jetstream) as addresses:
        connection = Connection(",".join(f"nats://{each}" for each in addresses), None, Credentials())
        await connection.open("test", lambda: None)
        try:
            async with asyncio.timeout(60):
                yield connection
        finally:
            await connection.close()


@pytest.mark.parametrize("nodes", NODES)
@pytest.mark.parametrize(("jetstream", "storage"), [(NO_MEMORY, "file"), ("max_memory_store: 256MB", "memory")])
async def test_work_is_queued_on_disk_only_if_there_is_no_memory(tmp_path, nodes, jetstream, storage):
    async with connected(tmp_path, nodes, jetstream) as connection:
        await asyncio.gather(*(Streams(connection, replicas=nodes).wait_for_both() for _ in range(2)))
        assert (await connection.client.jsm().stream_info(WORK)).config.storage == storage


@pytest.mark.parametrize("nodes", NODES)
async def test_too_small_a_disk_stops_the_start_and_says_what_to_set(tmp_path, nodes):
    async with connected(tmp_path, nodes, "max_memory_store: 0, max_file_store: 500MB") as connection:
        with pytest.raises(NatsRefused, match=r"max_file_store.*ROUNDEL_NATS_RETENTION_BYTES"):
            await Streams(connection, replicas=nodes).wait_for_both()


@pytest.mark.long
async def test_too_few_servers_are_named_while_it_waits(tmp_path):
    async with connected(tmp_path, 3, "") as connection:
        await Streams(connection).wait_for_both()
        await connection.client.jsm().delete_stream(WORK)
        with pytest.raises(Unavailable, match="ROUNDEL_NATS_REPLICAS is 5"):
            await Streams(connection, replicas=5).ensure_work()


@pytest.mark.long
def test_a_run_calls_a_tool_through_a_cluster_with_no_memory_store(tmp_path, deploy):
    with servers.nats(tmp_path / "nats", nodes=3, jetstream=NO_MEMORY) as addresses:
        team = {"strategy": "sequential", "members": [{"tool": "calculator", "args": {"expression": "6 * 7"}}]}
        roundel = deploy(
            "dev",
            nats_url=",".join(f"nats://{each}" for each in addresses),
            environment={"ROUNDEL_NATS_REPLICAS": "3"},
            files={"teams/sum.yaml": json.dumps(team)},
        )
        assert "42" in str(roundel.client.runs.start("sum").result())
