"""AG-UI, with `@ag-ui/client`, which throws if an event is out of order or of the wrong shape."""

import re
import threading
from pathlib import Path

import pytest

from tests.protocols.javascript import node
from tests.protocols.shop import ASKED, GATES, done, runs_about, unique
from tests.support.waiting import until

PRELUDE = """
import { HttpAgent } from "@ag-ui/client";
console.warn = (...words) => { throw new Error(words.join(" ")); };
console.error = () => {};
const as = (key) => ({ Authorization: `Bearer ${key}` });
const agent = new HttpAgent({ url: `${url}/ag-ui/${name}`, headers: as(key) });
const runs = [];
const say = (content) => agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
async function run(parameters = {}, subscriber = {}) {
  const events = [];
  await agent.runAgent(parameters, { ...subscriber, onEvent: ({ event }) => { events.push(event); } })
    .catch((error) => events.push({ type: "THROWN", message: error.message }));
  runs.push(events);
}
const resume = (...payloads) => run({
  resume: agent.pendingInterrupts.map(({ id }, nth) => ({
    interruptId: id,
    ...payloads[nth] === "cancel" ? { status: "cancelled" } : { status: "resolved", payload: payloads[nth] },
  })),
});
"""


@pytest.fixture(scope="module")
def key(roundel):
    """A key that no test uses over MCP or A2A."""
    return roundel.key("member", "ada")["key"]


@pytest.fixture
def play(roundel, key):
    def play(code, name="support", **values):
        """The events of each request, and the messages that the client has in the end."""
        end = "\nconsole.log(JSON.stringify([runs, agent.messages]));"
        return node.script(PRELUDE + code + end, url=roundel.url, key=key, name=name, **values)

    return play


def types(events):
    return " ".join(event["type"] for event in events if event["type"] != "TEXT_MESSAGE_CONTENT")


def interrupts(events):
    return events[-1]["outcome"]["interrupts"]


def test_the_manuals_example_runs(roundel, key):
    page = (Path(__file__).parents[3] / "docs/ag-ui.md").read_text()
    code = re.search(r"```js\n(.*?)```", page, re.DOTALL)[1]
    ran = node.run("--input-type=module", input=code, ROUNDEL_URL=roundel.url, ROUNDEL_API_KEY=key)
    assert ran.stdout == "Done: refunded 500 for 1042\n", ran.stderr


def test_a_call_is_interrupted_and_resumed_and_the_next_turn_knows_of_it(roundel, play, model):
    code = """
        say(`refund ${order}`); await run();
        await resume({ approved: true, editedArgs: { order, cents: 5 } });
        say("Thanks"); await run({ context: [{ description: "Page", value: "Billing" }] });
    """
    (asked, resumed, _), messages = play(code, order=(order := unique()))
    text, call = "TEXT_MESSAGE_START TEXT_MESSAGE_END", "TOOL_CALL_START TOOL_CALL_ARGS TOOL_CALL_END"
    assert types(asked) == f"RUN_STARTED STEP_STARTED {text} {call} STEP_FINISHED RUN_FINISHED"
    assert types(resumed) == f"RUN_STARTED STEP_STARTED TOOL_CALL_RESULT {text} STEP_FINISHED RUN_FINISHED"
    (interrupt,) = interrupts(asked)
    assert (interrupt["reason"], interrupt["toolCallId"]) == ("tool_call", messages[1]["toolCalls"][0]["id"])
    assert [vote.principal for vote in roundel.client.reviews.get(interrupt["id"]).votes] == ["ada"]
    assert [it["arguments"]["cents"] for it in done(roundel, order)] == [5] and resumed[-1]["usage"][0]["inputTokens"]
    seen = model.requests[-1].messages
    assert [turn.role for turn in seen] == ["user", "assistant", "tool", "assistant", "user"]
    assert "Page: Billing" in seen[0].text and f"refunded 5 for {order}" in seen[2].text


def test_only_a_plain_yes_from_a_key_that_may_vote_approves(roundel, play):
    code = """
        say(`refund ${order}`); await run();
        await resume({ decision: "approve" });
        agent.headers = as(viewer); await resume(true);
        agent.headers = as(reviewer);
        for (const payload of ["yes", {}, { approved: "true" }, { approved: true, cents: 1 }, undefined])
          await resume(payload);
        const pending = agent.pendingInterrupts, thread = agent.threadId;
        agent.threadId = "another"; await resume(true); agent.threadId = thread;
        await resume("cancel");
        agent.pendingInterrupts = pending; await resume(true);
    """
    keys = {role: roundel.key(role, role)["key"] for role in ("viewer", "reviewer")}
    (_, own, viewer, *unclear, silent, astray, cancelled, late), messages = play(
        code, order=(order := unique("large")), **keys
    )
    assert "someone else must decide" in own[-1]["message"] and "needs the role reviewer" in viewer[-1]["message"]
    assert all("HTTP 400" in events[-1]["message"] for events in (*unclear, astray)) and len(interrupts(silent)) == 1
    assert cancelled[-1]["result"] == late[-1]["result"] == "Done: Error: A reviewer rejected this call."
    assert ([it["role"] for it in messages], done(roundel, order)) == (["user", "assistant", "tool", "assistant"], [])


def test_a_quorum_takes_two_people(roundel, play):
    code = """
        say(`refund ${order}`); await run(); await resume(true); await resume(true);
        agent.headers = as(other); await resume(true);
    """
    (_, once, twice, last), _ = play(code, order=(order := unique("huge")), other=roundel.key("reviewer", "lin")["key"])
    assert [len(interrupts(events)[0]["metadata"]["review"]["votes"]) for events in (once, twice)] == [1, 1]
    assert (last[-1]["outcome"], len(done(roundel, order))) == ({"type": "success"}, 1)


def test_concurrent_members_are_steps_and_their_reviews_are_answered_one_by_one(roundel, play):
    (first, second, _), messages = play(
        "say(order); await run(); await resume(true); await resume(false);", "both", order=(order := unique())
    )
    assert {event.get("stepName") for event in first} == {None, "both", "both/a", "both/b"}
    assert [len(interrupts(events)) for events in (first, second)] == [2, 1]
    assert ([it["role"] for it in messages].count("tool"), len(done(roundel, order))) == (2, 1)


def test_a_question_is_answered_and_an_edited_answer_is_said(play):
    (asked, answered), _ = play("say('ask'); await run(); await resume('The blue one');")
    assert (interrupts(asked)[0]["reason"], interrupts(asked)[0]["message"]) == ("input_required", "Which order?")
    assert "The blue one" in answered[-1]["result"]
    _, messages = play("say('hi'); await run(); await resume({ decision: 'modify', value: 'Edited.' });", "checked")
    assert [it["content"] for it in messages] == ["hi", "Edited."]


def test_a_dropped_stream_goes_on_where_it_was(roundel, play):
    code = """
        say(`slow ${gate}`);
        await run({}, { onMessagesChanged: ({ messages }) => { if (messages[1]?.content) agent.abortRun(); } });
        const kept = agent.messages;
        say("And another thing"); await run();
        agent.setMessages(kept.slice(0, 2));
        const other = new HttpAgent({ url: agent.url, headers: as(key) });
        other.addMessage({ id: "1", role: "user", content: `open ${gate}` });
        await run({}, { onStepStartedEvent: () => { other.runAgent(); } });
    """
    gate = unique()
    threading.Thread(target=lambda: until(lambda: ASKED[f"open {gate}"]) and GATES[gate].set(), daemon=True).start()
    (_, busy, again), messages = play(code, gate=gate)
    assert "thread_busy" in busy[-1]["message"]
    assert "".join(event.get("delta", "") for event in again) == "second half."
    assert ([it["content"] for it in messages[1:]], ASKED[f"slow {gate}"]) == (["First half, second half."], 1)


def test_a_run_id_that_comes_again_starts_nothing_and_a_failure_is_an_error(roundel, play):
    code = """
        say(`mail ${to}`); const asked = [...agent.messages];
        await run({ runId: "1" }); agent.setMessages(asked); await run({ runId: "1" });
        agent.setMessages(asked); await run({ runId: "2" }); await resume(false);
        say("fail"); await run();
    """
    (first, again, regenerated, _, failed), _ = play(code, to=(to := unique()))
    assert types(first) == types(again) and first[0]["metadata"] == again[0]["metadata"]
    assert interrupts(regenerated)[0]["metadata"]["review"]["kind"] == "repeat"
    assert (len(runs_about(roundel, to)), len(done(roundel, to))) == (2, 1)
    assert failed[-1]["type"] == "RUN_ERROR" and "The model will not" in failed[-1]["message"]


def test_a_teams_output_is_its_last_message_and_a_picture_reaches_the_model(play, model):
    picture = {"type": "image", "source": {"type": "data", "mimeType": "image/png", "value": "iVBORw0KGgo="}}
    (events,), messages = play("say([{ type: 'text', text: 'hi' }, picture]); await run();", "pair", picture=picture)
    assert model.requests[-1].messages[-1].images == ["data:image/png;base64,iVBORw0KGgo="]
    assert [it.get("name") for it in messages] == [None, "hidden", None, None, "pair"]
    assert events[-1]["result"]["said"].startswith("You said: hi")
