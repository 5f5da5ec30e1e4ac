"""A client sends its whole history each time. It is stored once, and is whole after a crash, a fork or a replay."""

import json
from random import Random

import openai
import pytest

from roundel_contracts.conversation import SharedTurns
from roundel_contracts.events.run import RunStarted
from roundel_service.client_histories import _join, _split
from roundel_testing.replay import Project
from tests.protocols.shop import decide, done, review_about, unique
from tests.protocols.test_chat_completions import PNG, text_of
from tests.protocols.test_every_protocol import PROTOCOLS
from tests.support.deployment import KEY
from tests.support.fake_models import KEY_VARIABLE


def user(text):
    return {"role": "user", "content": text}


def start(own, spans):
    return RunStarted(target="a", definitions={}, history=own, shares=SharedTurns(run="run_1", spans=spans))


def test_any_history_is_the_same_once_it_is_split_and_joined():
    random = Random(1)
    for _ in range(500):
        known, turns = ([user(random.choice([*"abcd", 1, True])) for _ in range(random.randrange(9))] for _ in "12")
        known = [turn if random.random() < 0.8 else None for turn in known]
        assert json.dumps(_join(start(*_split(turns, known)), known)) == json.dumps(turns)


def test_an_imported_runs_spans_cannot_multiply_what_is_stored():
    assert len([*filter(None, _join(start((), [(0, 0, 2**62)] * 1000), [user("a")]))]) == 1


class Chat:
    def __init__(self, roundel, key=KEY):
        self.client = openai.OpenAI(base_url=f"{roundel.url}/openai/v1", api_key=key, max_retries=0)
        self.messages, self.runs = [], []

    def say(self, content, sent=list):
        """`sent` makes what the client sends of the messages that it keeps."""
        self.messages.append(user(content))
        completion = self.client.chat.completions.create(model="support", messages=sent(self.messages))
        self.messages.append(completion.choices[0].message.model_dump())
        self.runs.append(completion.id)


def starts_with(roundel, word):
    statement = "SELECT stream FROM roundel.events WHERE type = 'run.started' AND position($1 IN payload) > 0"
    return [row[0] for row in roundel.sql(statement, word.encode())]


def texts(request):
    return [message.text for message in request.messages]


def prompt(roundel, id):
    """The texts of a run's first request, rebuilt from the log."""
    run = roundel.client.runs.get(id)
    seq = roundel.events(run, "model.requested")[0]["seq"]
    return [it["text"] for it in roundel.http.get(f"/v1/runs/{id}/prompts/{seq}?neutral=true").json()["messages"]]


CLIENTS = {
    "sends all": list,
    "changes its instructions": lambda kept: [{"role": "system", "content": f"It is {len(kept)} o'clock."}, *kept],
    "drops the oldest": lambda kept: kept[-7:],
    "adds to the last": lambda kept: [*kept[:-1], user("Use these notes.\n" + kept[-1]["content"])],
}


@pytest.mark.long
@pytest.mark.parametrize("client", CLIENTS)
def test_a_message_is_stored_once(roundel, model, client):
    chat, words = Chat(roundel), [unique("word") + "." for _ in range(10)]
    for word in words:
        chat.say(word, CLIENTS[client])
        sent = CLIENTS[client](chat.messages[:-1])
        assert "\n\n".join(texts(model.requests[-1])).endswith("\n\n".join(it["content"] for it in sent))
    if (
        client == "adds to the last"
    ):  # Each is sent in two forms, and the first turns tell no conversation from another.
        assert [len(starts_with(roundel, word)) for word in words[2:-1]] == [2] * 7
    else:
        assert [starts_with(roundel, word) for word in words[1:]] == [[id] for id in chat.runs[1:]]
        assert len(starts_with(roundel, words[0])) == 1 + (client == "changes its instructions")


@pytest.mark.long
def test_over_ag_ui_too_and_its_thread_goes_on_under_v1(roundel, key, model):
    thread, messages, words = unique(), [], [unique("word") + "." for _ in range(5)]
    for word in words:
        messages.append({"id": word, **user(word)})
        body = {"threadId": thread, "runId": word, "messages": messages}
        assert "RUN_FINISHED" in PROTOCOLS["ag-ui"].send(roundel, key, name="support", json=body).text
        messages.append({"id": f"to {word}", "role": "assistant", "content": f"You said: {word}"})
    assert [len(starts_with(roundel, word)) for word in words] == [1] * 5
    run = roundel.client.runs.start("support", "And?", thread=thread).wait(60)
    assert texts(model.requests[-1]) == [*(it["content"] for it in messages), "And?"]
    assert prompt(roundel, run.id) == texts(model.requests[-1])


@pytest.mark.long
def test_erasure_takes_a_runs_messages_and_no_more(roundel, model):
    chat, other, secret = Chat(roundel), Chat(roundel), unique("secret") + "."
    for each, text in (other, hello := unique()), (chat, hello), (other, "Elsewhere"), (chat, secret), (chat, "Next"):
        each.say(text)
    chat.say("Last")
    for id in chat.runs[:2]:
        roundel.client.runs.get(id).erase()
    assert roundel.sql("SELECT FROM roundel.events WHERE position($1 IN payload) > 0", secret.encode()) == []
    assert roundel.sql("SELECT FROM roundel.protocol_conversations WHERE run = $1", chat.runs[1]) == []
    gone = "[Earlier messages of this conversation are no longer stored.]"
    assert prompt(roundel, chat.runs[-1]) == [gone, "Next", "You said: Next", "Last"]
    assert roundel.http.get(f"/v1/runs/{chat.runs[-1]}/prompts/3").json()["code"] == "prompt_incomplete"
    assert roundel.http.get(f"/v1/runs/{other.runs[-1]}/prompts/3").status_code == 200
    assert prompt(roundel, other.runs[-1]) == [hello, f"You said: {hello}", "Elsewhere"]
    chat.say("Again")
    assert texts(model.requests[-1]) == prompt(roundel, chat.runs[-1]) == [it["content"] for it in chat.messages[:-1]]


@pytest.mark.long
def test_a_history_and_the_requests_earlier_writes_outlast_a_crash_a_fork_and_a_replay(deploy, model):
    configuration = {"expose": {"definitions": ["support"]}, "models": {"default": model.config()}}
    files = {"agents/support.md": "---\ntools: refund\n---\nHandle refunds."}
    roundel = deploy("dev", configuration=configuration, files=files, environment={KEY_VARIABLE: model.key})
    chat, order = Chat(roundel), unique()
    chat.say([{"type": "text", "text": "Look."}, {"type": "image_url", "image_url": {"url": PNG}}])
    chat.say("Two")

    def ask():
        messages = [*chat.messages, user(f"refund {order}")]
        return chat.client.chat.completions.create(model="support", messages=messages, stream=True)

    def answered_after_a_crash(decision):
        with ask():
            review_about(roundel, order)
            begun = model.requests[-1].messages
            roundel.restart()
        review = decide(roundel, order, decision)
        assert f"refunded 500 for {order}" in text_of(ask())
        assert (len(begun), begun[0].images, model.requests[-1].messages[:5]) == (5, [PNG], begun)
        return review, begun

    (first, begun), (second, _) = answered_after_a_crash("approve"), answered_after_a_crash("reject")
    run = roundel.client.runs.get(second.run)
    started = roundel.events(run, "run.started")[0]["data"]
    assert (second.kind, started["follows"], started["history"]) == ("repeat", [first.run], [])
    for id in first.run, second.run:
        replay = Project(roundel.project).replay(roundel.client.runs.get(id).export())
        assert replay.same, replay
    fork = run.fork(at=1).wait(60)
    assert (fork.reviews[0].kind, model.requests[-1].messages) == ("repeat", begun)
    roundel.client.runs.get(chat.runs[0]).erase()
    roundel.restart()
    decide(roundel, order, "reject")
    assert roundel.ended(fork).status == "succeeded" and model.requests[-1].messages[:5] == begun
    assert (len(done(roundel, order)), roundel.logged("error")) == (1, [])
