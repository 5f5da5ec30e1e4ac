"""A model's limits, held against what its server sees."""

import threading
import time
from collections import defaultdict

import pytest

from roundel import Client
from roundel_contracts.ids import SHARDS, shard_of, thread_key
from tests.support.deployment import KEY, agent, team
from tests.support.fake_models import FakeModel, Says
from tests.support.waiting import until

pytestmark = pytest.mark.long

PRICE = {"input": 1, "output": 2}


class Counted(FakeModel):
    """Holds a call whose prompt begins with "held" until it is let go. It knows how many were open at once."""

    def __init__(self):
        self.open, self.most, self.seen = 0, 0, []
        self.lock, self.let_go = threading.Lock(), threading.Semaphore(0)
        super().__init__("openai-compatible", self._answer)

    def _answer(self, request):
        with self.lock:
            self.open += 1
            self.most = max(self.most, self.open)
            self.seen.append((time.monotonic(), text := request.messages[0].text))
        self.let_go.acquire(timeout=120) if text.startswith("held") else time.sleep(0.05)
        with self.lock:
            self.open -= 1
        return Says('{"nodes": []}')

    @property
    def prompts(self):
        return [text for _, text in self.seen]


@pytest.fixture(scope="module")
def servers():
    with Counted() as plain, Counted() as few, Counted() as paced, Counted() as thrifty:
        yield {"plain": plain, "few": few, "paced": paced, "thrifty": thrifty}


@pytest.fixture(scope="module")
def shared(deploy_for_module, servers):
    limits = defaultdict(dict, few={"concurrency": 2, "price": PRICE}, paced={"requests_per_minute": 4})
    limits["thrifty"] = {"tokens_per_minute": 1000, "max_output_tokens": 600}
    models = {name: server.config(**limits[name]) for name, server in servers.items()}
    configuration = {"models": models, "memory": {"graph": {"model": "few", "calls_per_day": 2}}}
    services = ("orchestrator", "orchestrator", "tools", "gateway", "memory")
    roundel = deploy_for_module(*services, configuration=configuration, environment={"ROUNDEL_LEASE_SECONDS": "5"})
    roundel.http.post("/v1/workspaces", json={"id": "quiet"})
    return roundel


@pytest.fixture
def roundel(shared):
    until(lambda: [each.metric("roundel_shards_held") for each in shared.of("orchestrator")] == [SHARDS / 2] * 2)
    yield shared
    assert shared.logged("error") == []


def asking(model):
    return agent(model, tools=[])


def waiting(roundel):
    return sum(each.metric("roundel_model_calls_waiting") for each in roundel.of("orchestrator"))


def on_shards(roundel, client, half, model, text):
    """A thread's name picks its shard, and so one of the two orchestrators."""
    workspace = "default" if client is roundel.client else "quiet"
    names = (f"{text}{nth}" for nth in range(99))
    thread = next(it for it in names if (thread_key(workspace, it)[0] % SHARDS < SHARDS / 2) == half)
    return client.runs.start(asking(model), text, thread=thread)


def ingest(roundel, workspace, *texts):
    body = {"documents": [{"id": text, "text": text} for text in texts]}
    roundel.http.post("/v1/documents", json=body, headers={"X-Workspace-Id": workspace}).raise_for_status()


def crowd(roundel, model, count):
    roundel.client.definitions.apply([asking(model)])
    return roundel.client.runs.start(team({"agent": "agent", "for_each": ["held"] * count, "input": "${item}"}))


@pytest.mark.parametrize(("model", "slots"), [("plain", 10), ("few", 2)])
@pytest.mark.parametrize(
    ("workspace", "beside_it"), [("quiet", True), ("quiet", False), ("default", True), ("default", False)]
)
def test_a_quiet_call_gets_one_of_the_next_slots(roundel, servers, model, slots, workspace, beside_it):
    server, client = servers[model], roundel.client if workspace == "default" else Client(roundel.url, KEY, workspace)
    server.seen.clear()
    noisy = crowd(roundel, model, 30)
    until(lambda: (server.open, waiting(roundel)) == (slots, 30 - slots))
    text = f"quiet-{model}-{beside_it}-"
    quiet = on_shards(roundel, client, (shard_of(noisy.id) < SHARDS / 2) == beside_it, model, text)
    until(lambda: text in server.prompts or waiting(roundel) == 31 - slots)
    for released in range(1, 4):
        server.let_go.release()
        until(lambda released=released: len(server.seen) >= slots + released)
    assert text in server.prompts[: slots + 3] and quiet.result(30)
    server.let_go.release(27)
    assert len(noisy.result(60)) == 30
    assert server.most == slots or (model, server.most) == ("plain", 11)
    assert not roundel.sql("SELECT FROM roundel.model_shares WHERE model = 'plain'")


def test_concurrency_holds_for_two_orchestrators_and_the_graph_through_a_cancel_and_a_kill(roundel, servers):
    server = servers["few"]
    server.seen.clear()
    held = [on_shards(roundel, roundel.client, half, "few", f"held{half}") for half in (True, False)]
    until(lambda: server.open == 2)
    runs = [roundel.client.runs.start(asking("few"), str(nth)) for nth in range(30)]
    ingest(roundel, "default", "For the graph.")
    until(lambda: waiting(roundel) == 30 and roundel.of("memory")[0].metric("roundel_model_calls_waiting") == 1)
    cancelled = roundel.ended(runs.pop().cancel())
    assert (len(server.seen), cancelled.usage.input_tokens) == (2, 0)
    (killed := roundel.of("orchestrator")[0]).kill()
    server.let_go.release(3)
    assert {roundel.ended(run).status for run in (*runs, *held)} == {"succeeded"}
    until(lambda: roundel.client.graph.summary().pending == 0)
    assert (server.most, len(server.seen)) == (2, 33)
    until(lambda: b'"holders":{}' in roundel.sql("SELECT shares FROM roundel.model_shares WHERE model = 'few'")[0][0])
    killed.start().ready()


def test_the_graphs_calls_are_in_usage_and_stop_at_the_cap_until_the_next_day(roundel, servers):
    server, client = servers["few"], Client(roundel.url, KEY, "quiet")
    server.requests.clear()
    ingest(roundel, "quiet", "One.", "Two.", "Three.")
    until(lambda: (it := client.graph.summary()).capped and it.pending == 1)
    ingest(roundel, "default", "Another workspace has calls of its own.")
    until(lambda: len(server.billed) == 3)
    assert roundel.http.post("/v1/projections/rebuild?service=orchestrator").is_success
    (used,) = client.usage(by=["run", "target", "model"], target="memory-graph")
    read, written = map(sum, zip(*server.billed[:2], strict=True))
    assert (used.run, used.target, used.model, used.calls) == (None, "memory-graph", "few", 2)
    assert (used.input_tokens, used.cost_usd) == (read, pytest.approx((read + 2 * written) / 1e6))
    assert "calls_per_day" in roundel.cli("memory", "graph", "status", workspace="quiet").stderr
    roundel.sql("UPDATE roundel.graph_calls SET day = day - 1")
    until(lambda: (it := client.graph.summary()).pending == 0 and not (it.capped or it.failed))


def test_rates_hold_for_any_minute(roundel, servers):
    paced, thrifty = servers["paced"], servers["thrifty"]
    runs = [on_shards(roundel, roundel.client, bool(nth % 2), "paced", f"paced{nth}-") for nth in range(6)]
    too_large = roundel.run(asking("thrifty"), "word " * 1000)
    assert (too_large.error.code, "tokens_per_minute" in too_large.error.message) == ("model_quota", True)
    runs += [on_shards(roundel, roundel.client, bool(nth % 2), "thrifty", f"{nth:02}" * 75) for nth in range(14)]
    assert {roundel.ended(run).status for run in runs} == {"succeeded"}
    times = [at for at, _ in paced.seen]
    assert len(times) == 6 and times[4] - times[0] >= 60 and times[5] - times[1] >= 60
    used = [(at, sum(billed)) for (at, _), billed in zip(thrifty.seen, thrifty.billed, strict=True)]
    minutes = [[tokens for at, tokens in used if start <= at < start + 60] for start, _ in used]
    assert 2 < max(map(len, minutes)) < 14 and max(map(sum, minutes)) + 600 <= 1000 + 30
