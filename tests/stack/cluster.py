"""A JetStream cluster on loopback, for fault tests."""

import asyncio
import secrets
from contextlib import ExitStack, asynccontextmanager, suppress

import nats

from roundel_stack import Nats
from roundel_stack.ports import HOST, free_port


@asynccontextmanager
async def nats_cluster(folder, size=3):
    """Yield the nodes once they can hold a stream with `size` replicas. Connect with all of their URLs."""
    password = secrets.token_hex(24)
    ports = [free_port() for _ in range(size)]
    routes = ", ".join(f'"nats://route:{password}@{HOST}:{port}"' for port in ports)
    # Each node has a password of its own, so an advertised address would be of no use to a client.
    config = f"""cluster {{
        name: roundel, listen: "{HOST}:%d", no_advertise: true, routes: [{routes}]
        authorization {{ user: route, password: "{password}" }}
    }}"""
    nodes = [Nats(folder / f"node-{index}", extra_config=config % port) for index, port in enumerate(ports)]
    with ExitStack() as cleanup:
        for node in nodes:
            cleanup.callback(node.kill)
            node.start()
        async with await nats.connect(nodes[0].url) as client:
            jetstream = client.jetstream(timeout=1)
            await once_elected(lambda: jetstream.add_stream(name="probe", num_replicas=size))
            await once_elected(lambda: jetstream.delete_stream("probe"))
        yield nodes


async def once_elected(request, seconds=60):
    """Repeat a JetStream request until there is a leader to answer it."""
    async with asyncio.timeout(seconds):
        while True:
            with suppress(nats.errors.Error):
                return await request()
            await asyncio.sleep(0.05)
