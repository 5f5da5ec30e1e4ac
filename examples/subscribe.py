"""Prints Roundel's events, with nothing but nats-py.

    python examples/subscribe.py                  # every event that JetStream still holds, and then live
    python examples/subscribe.py run_1e…          # one run's, to its end

It connects to ROUNDEL_NATS_URL, or else to the `roundel dev` of the project in this folder. A direct subscriber
sees every workspace, so this is for operators. Others should use GET /v1/events, which is also exact.
"""

import asyncio
import json
import os
import sys
from collections import deque
from pathlib import Path

import nats

ENDINGS = ("run.succeeded", "run.failed", "run.cancelled")


async def complain(error: Exception) -> None:
    print(f"NATS: {error}", file=sys.stderr)


async def main(run: str) -> None:
    url = os.environ.get("ROUNDEL_NATS_URL") or Path(".roundel/nats.url").read_text().strip()
    async with await nats.connect(url, error_cb=complain) as connection:
        subject = f"roundel.events.*.{run}.>"
        subscription = await connection.jetstream().subscribe(subject, stream="ROUNDEL_EVENTS", ordered_consumer=True)
        seen: deque[str] = deque(maxlen=10_000)
        async for message in subscription.messages:
            event = json.loads(message.data)
            if event["id"] in seen:  # Delivery is at least once.
                continue
            seen.append(event["id"])
            print(event["stream"], event["seq"], event["type"], event["step"] or "", flush=True)
            if event["stream"] == run and event["type"] in ENDINGS:
                return


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if len(sys.argv) > 1 else "*"))
