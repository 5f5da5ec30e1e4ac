import asyncio
import json

import nats
import pytest

from tests.support.deployment import agent, call, script, team

ODD = "nul\0 lone\ud800 literal\\u0000"
KEPT = "nul\0 lone\ufffd literal\\u0000"
TURNS = (100, 200, 400)
KIB = 1024


@pytest.fixture(scope="module")
def roundel(deploy_for_module):
    models = {f"turns-{n}": script(*[[call("filler", size=500)]] * n, "Done.") for n in TURNS}
    models["odd"] = script([call("misbehave", how="return"), call("misbehave", how="raise")], "Done.")
    roundel = deploy_for_module("dev", configuration={"models": models})
    yield roundel
    assert roundel.logged("error") == []
    assert [entry for entry in roundel.logged("warning") if entry["event"] == "nats_error"] == []


def on_jetstream(roundel, run):
    async def read():
        async with await nats.connect(roundel.nats.url) as connection:
            subscription = await connection.jetstream().subscribe(
                f"roundel.events.default.{run.id}.>", ordered_consumer=True
            )
            return [(await subscription.next_msg(30)).data for _ in range(run.seq)]

    return asyncio.run(read())


@pytest.mark.parametrize("limit", [64 * KIB, 256 * KIB, 1024 * KIB])
@pytest.mark.long
def test_payloads_on_either_side_of_a_limit_pass_through_every_service(roundel, limit):
    for size in (limit - 2000, limit - 600, limit - 300, limit - 100, limit - 1, limit, limit + 1):
        run = roundel.run(team(call("echo", value="${input}"), {"review": "Well?"}), "x" * size)
        review = roundel.client.reviews.decide(run.reviews[0].id, "modify", value="y" * size)
        assert (len(review.context["output"]), run.result(30)) == (size, "y" * size)


def test_a_large_event_crosses_the_bus_by_reference(roundel):
    run = roundel.run(team(call("filler", size=5_000_000)))
    (event,) = [event for event in map(json.loads, on_jetstream(roundel, run)) if event["type"] == "tool.completed"]
    assert (event["data"], len(roundel.http.get(event["dataref"]).json()["data"]["result"])) == (None, 5_000_000)
    assert len(list(run.events())[-1].data["output"]) == 5_000_000


def test_a_result_over_the_limit_fails_its_call_and_names_the_limit(roundel):
    assert "33554432" in roundel.run(team(call("filler", size=33 * KIB * KIB))).error.message


def test_nul_and_lone_surrogates_in_input_keys_and_feedback(roundel):
    definition = team(call("echo", value="${input}"), {"review": ODD, "on_error": "continue"}, description=ODD)
    run = roundel.client.runs.start(definition, {ODD: ODD}, metadata={ODD: ODD}, idempotency_key="nul\0").wait(30)
    review = roundel.client.reviews.decide(run.reviews[0].id, "reject", feedback=ODD)
    assert (review.message, review.feedback, run.metadata, run.result(30)) == (KEPT, KEPT, {KEPT: KEPT}, {KEPT: KEPT})
    assert next(roundel.client.runs.list()).output == {KEPT: KEPT}
    assert [frame.why for frame in run.timeline(type="review.decided")] == [KEPT]
    assert (
        roundel.client.definitions.apply([definition])
        and roundel.client.definitions.get("team").definition.description == KEPT
    )


def test_nul_and_lone_surrogates_in_tool_results_and_exception_text(roundel):
    run = roundel.run(agent("odd"))
    assert run.status == "succeeded"
    assert roundel.events(run, "tool.completed")[0]["data"]["result"] == {KEPT: [KEPT]}
    assert roundel.events(run, "tool.failed")[0]["data"]["error"]["message"] == f"ValueError: {KEPT}"


def test_line_separators_in_text_do_not_split_an_event_stream(roundel):
    text = "a\u2028b\x85c\r\n\ndata: d"
    assert next(roundel.run(team(call("echo")), text).events()).data["input"] == text


@pytest.mark.long
def test_the_log_grows_linearly_and_every_prompt_can_be_rebuilt(roundel):
    stored, carried = [], []
    for turns in TURNS:
        run = roundel.run(agent(f"turns-{turns}", "filler", max_iterations=500, reminders={"repeats": False}))
        (row,) = roundel.sql("SELECT sum(pg_column_size(e)) FROM roundel.events e WHERE stream = $1", run.id)
        stored.append(row[0] / turns)
        carried.append(sum(map(len, on_jetstream(roundel, run))) / turns)
        for turn, event in list(enumerate(roundel.events(run, "model.requested")))[:: turns // 100]:
            messages = roundel.http.get(f"/v1/runs/{run.id}/prompts/{event['seq']}").json()["messages"]
            assert [message["text"] for message in messages] == ["Begin.", *["", "x" * 500] * turn]
    assert max(stored) / min(stored) < 1.05
    assert max(carried) / min(carried) < 1.05
