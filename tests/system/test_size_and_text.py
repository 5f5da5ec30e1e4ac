import asyncio
import json
import os
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import nats
import pytest

from roundel_service.thread_histories import ThreadHistories
from tests.store.logs import opened
from tests.support.deployment import agent, call, inserts_held, script, team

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


@pytest.mark.parametrize("limit", [16 * KIB, 64 * KIB, 256 * KIB, 1024 * KIB])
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


def test_a_large_input_is_stored_once_for_its_items_and_forks_and_each_step_shows_it_whole(roundel):
    def stored():
        return roundel.sql("SELECT coalesce(sum(length(content)), 0) FROM roundel.pieces")[0][0]

    text, before = os.urandom(150_000).hex(), stored()
    member = call("echo", value={"n": "${item}", "token": "hunter2", "text": "Part ${item} of ${input}"})
    items = {"strategy": "sequential", "members": [member | {"for_each": list(range(4))}]}
    run = roundel.run(team(items), text)
    fork = run.fork(at=run.seq // 2).wait(30)
    assert stored() - before < 4 * len(text)
    for each in (run, fork):
        assert [item["output"]["text"] for item in each.output] == [f"Part {n} of {text}" for n in range(4)]
        assert [step.input["value"] for step in each.steps[-4:]] == [item["output"] for item in each.output]
    seen = roundel.http_as(roundel.key("viewer")["key"]).get(f"/v1/runs/{run.id}")
    assert "hunter2" not in seen.text and seen.json()["steps"][-1]["input"]["value"]["text"] == f"Part 3 of {text}"


def test_a_body_or_a_result_of_too_many_values_is_refused(roundel):
    refused = roundel.http.post("/v1/runs", json={"definition": team(call("echo")), "input": [[]] * 250_000})
    assert (refused.status_code, "ROUNDEL_MAX_VALUES" in refused.text) == (413, True)
    run = roundel.run(team(call("echo", value=["${input}"] * 100)), [0] * 2500)
    assert (run.error.code, "ROUNDEL_MAX_VALUES" in run.error.message) == ("bad_result", True)


def test_other_requests_are_answered_while_a_slow_schema_is_applied(roundel):
    """Each text takes the pattern about 10 ms, in a member's input and so in the middle of a decision."""
    slow = team(call("echo"), name="slow", input_schema={"items": {"pattern": "^(a|aa)+$|c"}})
    with ThreadPoolExecutor() as pool:
        body = {"definition": team({"team": "slow"}), "uses": [slow], "input": ["a" * 22 + "c"] * 100}
        start, waits = pool.submit(roundel.http.post, "/v1/runs", json=body), []
        while not start.done():
            waits.append(roundel.http.get("/healthz").elapsed.total_seconds())
    assert start.result().status_code == 201 and max(waits) < sum(waits) / 3


@pytest.mark.long
def test_a_start_that_answers_503_is_found_by_its_key_and_begins_once(roundel):
    body, key = {"definition": team(call("echo"), name="late")}, {"Idempotency-Key": "late"}
    with inserts_held(roundel.database_url, "roundel.stream_keys"):
        unanswered = roundel.http.post("/v1/runs", json=body, headers=key)
    assert (unanswered.status_code, unanswered.json()["code"]) == (503, "outcome_unknown")
    found = roundel.http.post("/v1/runs", json=body, headers=key).json()["id"]
    assert [run.id for run in roundel.client.runs.list(target="late")] == [found]


def test_a_teams_long_thread_is_read_back_only_as_far_as_the_team_remembers(roundel):
    ids = [roundel.client.runs.start(team(call("echo", value="Yes.")), f"{n}?", thread="long").id for n in range(23)]
    roundel.client.runs.get(ids[-1]).wait(30)

    async def read_back():
        async with opened(roundel.database_url) as log:
            with patch.object(log, "pages", wraps=log.pages) as pages:
                return await ThreadHistories(log).after(ids[-1]), [each.args[0] for each in pages.call_args_list]

    history, read = asyncio.run(read_back())
    assert [message.text for message in history.messages] == [text for n in range(3, 23) for text in (f"{n}?", "Yes.")]
    assert read == ids[3:]
