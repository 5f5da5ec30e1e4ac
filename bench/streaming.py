"""How long tokens and events take to reach their subscribers; and ten slow reads in one turn."""

import asyncio
import json
import tempfile
import time
from datetime import datetime
from pathlib import Path
from statistics import median, quantiles

import uvloop

from bench.on_roundel import connection, start
from bench.targets import Target
from tests.support.deployment import KEY, Deployment, agent, call, new_database, script, team

STREAMS, TOKENS_A_SECOND, SECONDS = 50, 50, 20
SUBSCRIBERS, BEATS, BEAT_SECONDS = 500, 50, 0.2


async def _speak(reader, writer):
    """Chat Completions, in which each token is the time at which it was sent."""

    def send(delta, finish=None):
        data = (
            b"data: %b\n\n" % json.dumps({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}).encode()
        )
        writer.write(b"%x\r\n%b\r\n" % (len(data), data))

    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
    writer.write(
        b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
    )
    began = time.monotonic()
    for nth in range(1 if b"warm-up" in body else TOKENS_A_SECOND * SECONDS):
        await asyncio.sleep(began + nth / TOKENS_A_SECOND - time.monotonic())
        send({"content": f"{time.monotonic():.6f} "})
    send({}, "stop")
    writer.write(b"0\r\n\r\n")
    writer.close()


async def _listen(deployment, delay):
    """The milliseconds that each token took, from the first on."""
    await asyncio.sleep(delay)
    async with connection(deployment) as request:
        run = await start(request, "speaker")
    reader, writer = await asyncio.open_connection("127.0.0.1", deployment.processes[0].port, limit=2**20)
    headers = f"Host: bench\r\nAuthorization: Bearer {KEY}\r\nAccept: text/event-stream"
    writer.write(f"GET /v1/runs/{run}/events?deltas=true HTTP/1.1\r\n{headers}\r\n\r\n".encode())
    took = []
    while b'"run.succeeded"' not in (line := await reader.readline()):
        assert line, "the run did not succeed"
        if line.startswith(b'data: {"step"'):
            took += [(time.monotonic() - float(sent)) * 1000 for sent in json.loads(line[6:])["text"].split()]
    writer.close()
    return took


def many_streams(postgres):
    """The streams begin evenly over one second. The model's server and the subscribers share one process and clock."""

    async def measure(folder):
        async with await asyncio.start_server(_speak, "127.0.0.1", 0) as server:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
            model = {"provider": "openai-compatible", "base_url": url, "model": "m", "concurrency": STREAMS}
            with Deployment(folder, database, {"models": {"m": model}}) as deployment:
                deployment.start("dev")
                deployment.client.definitions.apply([agent("m", [], name="speaker")])
                await asyncio.to_thread(deployment.run, "speaker", "warm-up")
                return await asyncio.gather(*(_listen(deployment, nth / STREAMS) for nth in range(STREAMS)))

    database = new_database(postgres)
    with tempfile.TemporaryDirectory() as folder:
        took = [each for stream in uvloop.run(measure(Path(folder))) for each in stream]
    assert len(took) > 0.99 * STREAMS * TOKENS_A_SECOND * SECONDS
    print(f"{len(took)} tokens in {STREAMS} streams: {median(took):.1f} ms added at the median")
    return [
        Target("50 streams at 50 tokens a second: added a token, p99", quantiles(took, n=100)[98], "ms", at_most=50)
    ]


class _Subscriber(asyncio.Protocol):
    """Notes only what came and when, since it shares the cores with what it measures."""

    def __init__(self):
        self.came, self.open, self.done = [], asyncio.Event(), asyncio.Event()

    def data_received(self, data):
        self.came.append((time.time(), data))
        self.open.set()
        if b'"run.succeeded"' in data:
            self.done.set()

    def delays(self, since):
        """Yield each event's delay in milliseconds, from its `time`, which is stamped before its commit."""
        unfinished = b""
        for at, data in self.came:
            *lines, unfinished = (unfinished + data).split(b"\n")
            for event in (json.loads(line[6:]) for line in lines if line.startswith(b"data: ")):
                if (stamped := datetime.fromisoformat(event["time"]).timestamp()) > since:
                    yield (at - stamped) * 1000


async def _subscribe(deployment, key, path):
    port, loop = deployment.processes[0].port, asyncio.get_running_loop()
    transport, subscriber = await loop.create_connection(_Subscriber, "127.0.0.1", port)
    headers = f"Host: bench\r\nAuthorization: Bearer {key}\r\nAccept: text/event-stream"
    transport.write(f"GET {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
    await subscriber.open.wait()
    assert subscriber.came[0][1].startswith(b"HTTP/1.1 200"), subscriber.came
    return transport, subscriber


async def _fan_out(deployment, key, path):
    """A run waits at a gate until all have subscribed, and then takes a step at each beat."""
    beats = [call("look_async", f"beat-{nth}", seconds=BEAT_SECONDS) for nth in range(BEATS)]
    gate = f"{time.time_ns()}"
    run = deployment.client.runs.start(team(call("look_async", gate=gate), *beats))
    connections = [await _subscribe(deployment, key, path.format(run=run.id)) for _ in range(SUBSCRIBERS)]
    since = time.time()
    deployment.open_gate(gate)
    for _, subscriber in connections:
        await asyncio.wait_for(subscriber.done.wait(), 120)
    for transport, _ in connections:
        transport.close()
    delays = [list(subscriber.delays(since)) for _, subscriber in connections]
    events = sum(datetime.fromisoformat(event["time"]).timestamp() > since for event in deployment.events(run))
    assert {len(each) for each in delays} == {events}
    return [delay for each in delays for delay in each]


def many_subscribers(postgres):
    """All of them get every event: first of one run's stream, and then of the workspace's whole log."""
    feeds, targets = {"a run": "/v1/runs/{run}/events", "the log": "/v1/events?tail=true"}, []
    with tempfile.TemporaryDirectory() as folder, Deployment(Path(folder), new_database(postgres)) as deployment:
        deployment.start("dev")
        key = deployment.key("viewer")["key"]
        for name, path in feeds.items():
            took = uvloop.run(_fan_out(deployment, key, path))
            print(
                f"{len(took)} events reached {SUBSCRIBERS} subscribers of {name}: {median(took):.1f} ms at the median"
            )
            what = f"{SUBSCRIBERS} subscribers of {name}: an event's delay, p99"
            targets.append(Target(what, quantiles(took, n=100)[98], "ms", at_most=50))
        assert deployment.logged("error") == []
    return targets


def ten_reads(postgres):
    """Time a whole run, from its POST, that makes ten reads with a sync tool that sleeps for a second."""
    models = {"reader": script([call("look", seconds=1)] * 10, "Done.")}
    with (
        tempfile.TemporaryDirectory() as folder,
        Deployment(Path(folder), new_database(postgres), {"models": models}) as one,
    ):
        one.start("dev")
        seconds = []
        for _ in range(5):
            began = time.perf_counter()
            assert len(one.ledger(one.run(agent("reader", "look")))) == 10
            seconds.append(time.perf_counter() - began)
    return [Target("ten reads of 1 s each in one turn", median(seconds), "s", at_most=1.2)]
