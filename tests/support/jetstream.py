"""What a plain subscriber finds in JetStream."""

import asyncio
import json
from contextlib import suppress

import nats


def event_ids(url, wanted, seconds=90):
    """Reads ROUNDEL_EVENTS from its start, until it has seen all the wanted ids or time is up."""
    seen = set()

    async def read():
        async with await nats.connect(url.split(",")) as connection, asyncio.timeout(seconds):
            while not wanted <= seen:
                with suppress(nats.errors.Error):  # The stream may not have been made again yet.
                    subscription = await connection.jetstream().subscribe("roundel.events.>", ordered_consumer=True)
                    while not wanted <= seen:
                        seen.add(json.loads((await subscription.next_msg(5)).data)["id"])
                await asyncio.sleep(0.1)

    with suppress(TimeoutError):
        asyncio.run(read())
    return seen
