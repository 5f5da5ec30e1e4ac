"""`durable` agents under `kill -9` at seeded points. `KILLS=40 pytest tests/frameworks/test_kills.py` is the long run.

The fake model and the tools' ledger count what was done, outside Roundel.
"""

import json
import os
from collections import Counter
from random import Random

import pytest

from tests.frameworks.project import FRAMEWORKS, did, options_for, output, task, use
from tests.support.deployment import ENDED, SERVICES
from tests.support.waiting import until

KILLS = int(os.environ.get("KILLS", "4"))
RUNS, TURNS = 4, 6
VICTIMS = ("tools",), ("orchestrator",), ("tools",), ("tools", "orchestrator")


def calls_of(name):
    """Each turn of a run is a read and a write, with orders that no other call has."""
    return [[use("lookup", f"{name}-{turn}"), use("repay", f"{name}-{turn}", 1)] for turn in range(TURNS)]


def text_of(tool, arguments):
    return " ".join(map(str, [tool, *arguments.values()]))


def made(roundel, model):
    """How often each request and each call has been made."""
    return Counter([*((it.messages[0].text, it.replies) for it in list(model.requests)), *did(roundel)])


def finished(roundel, run, text):
    """The requests and the calls whose outcome is in the log."""
    events = roundel.events(run)
    asked = {it["seq"]: it["data"] for it in events if it["type"] == "tool.requested"}
    calls = [asked[it["data"]["request_seq"]] for it in events if it["type"] == "tool.completed"]
    answers = sum(it["type"] == "model.completed" for it in events)
    return [*((text, nth) for nth in range(answers)), *(text_of(it["tool"], it["arguments"]) for it in calls)]


def settle(roundel, run):
    """Say truly whether a write whose worker died went through. Gives the run once it has ended."""
    for review in roundel.client.reviews.list(run=run.id, status="pending"):
        assert review.kind == "unknown_outcome", review
        if text_of(review.context["tool"], review.context["arguments"]) in did(roundel):
            roundel.client.reviews.decide(review.id, "modify", value="It went through.")
        else:
            roundel.client.reviews.decide(review.id, "retry")
    now = roundel.client.runs.get(run.id)
    assert not now.paused_for, now.paused_for
    return now.status in ENDED and now


@pytest.mark.timeout(120 + 60 * KILLS)
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_kill_at_any_point_repeats_no_write_and_nothing_that_had_finished(deploy, model, framework):
    roundel, random, cut_short = deploy(*SERVICES, **options_for(framework, model)), Random(framework), 0
    assert roundel.cli("apply").returncode == 0
    for kill in range(KILLS):
        model.requests.clear()
        (roundel.folder / "ledger.jsonl").unlink(missing_ok=True)
        texts = [task(*calls_of(f"{kill}-{nth}")) for nth in range(RUNS)]
        runs = [roundel.client.runs.start(random.choice(["support", "streamed"]), text) for text in texts]
        point = random.randrange(1, 2 * RUNS * TURNS)
        until(lambda point=point: made(roundel, model).total() >= point, 90)

        victims = [roundel.of(service)[0] for service in VICTIMS[kill % len(VICTIMS)]]
        for process in victims:
            process.kill()
        done = [it for run, text in zip(runs, texts, strict=True) for it in finished(roundel, run, text)]
        before = made(roundel, model)
        cut_short += len(done) < RUNS * (3 * TURNS + 1)
        for process in [process.start() for process in victims]:
            process.ready()

        for run, text in zip(runs, texts, strict=True):
            assert output(until(lambda run=run: settle(roundel, run), 90)).startswith("Done: lookup")
            writes = [text_of(*write) for _, write in json.loads(text)]
            assert [it for it in did(roundel) if it in writes] == writes
            assert len(roundel.events(run, "model.completed")) == TURNS + 1
        after = made(roundel, model)
        assert {it: after[it] for it in done} == {it: before[it] for it in done} == dict.fromkeys(done, 1)
        assert max(after.values()) <= 2
    assert cut_short, "Every kill came after the runs had ended."
