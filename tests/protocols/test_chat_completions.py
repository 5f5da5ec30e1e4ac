"""Chat Completions, with the `openai` client."""

from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from pydantic import BaseModel

from tests.protocols.shop import ASKED, EXPOSED, GATES, decide, done, review_about, runs_about, unique
from tests.support.waiting import until

pytestmark = pytest.mark.long
PNG = "data:image/png;base64," + b64encode(b"\x89PNG\r\n\x1a\n and so on").decode()


@pytest.fixture
def client(roundel, key):
    with openai.OpenAI(base_url=f"{roundel.url}/openai/v1", api_key=key, max_retries=0) as client:
        yield client


def ask(client, text, model="support", **more):
    return client.chat.completions.create(model=model, messages=[{"role": "user", "content": text}], **more)


def text_of(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


def first_text(stream):
    return next(filter(None, (chunk.choices[0].delta.content for chunk in stream)))


def test_the_models_are_the_exposed_definitions(client):
    assert [model.id for model in client.models.list()] == EXPOSED
    assert client.models.retrieve("judge").id == "judge"
    with pytest.raises(openai.NotFoundError, match="No definition 'hidden' is exposed"):
        client.models.retrieve("hidden")


def test_a_completion_is_a_run_with_its_usage(roundel, client, model):
    completion = ask(client, f"mail {(to := unique())}", user="end-user-7", temperature=0.2)
    assert completion.choices[0].message.content == f"Done: sent to {to}"
    billed = tuple(map(sum, zip(*model.billed[-2:], strict=True)))
    assert (completion.usage.prompt_tokens, completion.usage.completion_tokens) == billed
    run = roundel.client.runs.get(completion.id)
    assert (run.started_by, run.metadata) == ("ada", {"protocol": "openai", "user": "end-user-7"})


def test_the_history_is_real_turns_and_cannot_replace_the_prompt(roundel, client, model):
    call = {"id": "x:1", "type": "function", "function": {"name": "send_email", "arguments": '{"to": "bo"}'}}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "assistant", "content": "Hello."},
        {
            "role": "user",
            "content": [{"type": "text", "text": "Mail Bo."}, {"type": "image_url", "image_url": {"url": PNG}}],
        },
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "x:1", "content": "sent"},
        {"role": "assistant", "content": "Sent."},
        {"role": "user", "content": "Thanks"},
    ]
    id = client.chat.completions.create(model="support", messages=messages).id
    seen = model.requests[-1]
    assert [turn.role for turn in seen.messages] == [it["role"].replace("system", "user") for it in messages]
    assert "Be brief." in seen.messages[0].text and "Be brief." not in seen.system
    assert (seen.messages[2].images, seen.messages[3].tool_calls) == ([PNG], [("send_email", {"to": "bo"})])
    run = roundel.client.runs.get(id)
    assert "base64" not in str(roundel.events(run, "run.started")) and done(roundel, "bo") == []
    assert run.fork(at=1).wait(60).output == "You said: Thanks"
    assert model.requests[-1] is not seen and model.requests[-1].messages == seen.messages
    assert client.chat.completions.create(model="pair", messages=messages).choices[0].finish_reason == "stop"
    assert "Called send_email" in model.requests[-1].messages[3].text


def test_text_arrives_as_it_is_written(client):
    stream = ask(client, f"slow {(gate := unique())}", stream=True, stream_options={"include_usage": True})
    assert first_text(stream) == "First half, "
    GATES[gate].set()
    rest = list(stream)
    assert (text_of(rest), rest[-2].choices[0].finish_reason) == ("second half.", "stop")
    assert rest[-1].usage.total_tokens > 0


def test_an_answer_that_breaks_off_says_so(client):
    stream = ask(client, f"cut {(gate := unique())}", stream=True)
    assert first_text(stream) == "First half, "
    GATES[gate].set()
    assert text_of(stream) == f"\n\n[That answer broke off. It begins again.]\n\nYou said: cut {gate}"


def test_values_go_in_and_out_as_json(client):
    class Verdict(BaseModel):
        cents: int

    messages = [{"role": "user", "content": '{"order": "7"}'}]
    parsed = client.chat.completions.parse(model="judge", messages=messages, response_format=Verdict)
    assert parsed.choices[0].message.parsed == Verdict(cents=7)
    assert text_of(ask(client, "hi", "pair", stream=True)) == '{"said":"You said: hi"}'
    exact = '{"due":2.000000000000000075}'
    assert ask(client, exact, "mirror").choices[0].message.content == exact
    with pytest.raises(openai.BadRequestError, match="'order' is a required property"):
        ask(client, "{}", "judge")


def test_an_answer_that_a_person_must_see_first_is_not_streamed(roundel, client):
    stream = ask(client, word := unique(), "checked", stream=True)
    decide(roundel, word, "modify", value="Edited.")
    assert text_of(stream) == "Edited."


def test_a_request_waits_for_a_person_and_a_dropped_one_is_taken_up(roundel, client):
    with ask(client, f"refund {(order := unique())}", stream=True) as stream:
        assert first_text(stream).startswith("Let")
        review_about(roundel, order)
    with pytest.raises(openai.APITimeoutError):
        ask(client.with_options(max_retries=1, timeout=0.3), f"refund {order}")
    until(lambda: roundel.of("dev")[0].metric("roundel_http_requests_open") == 0)
    assert done(roundel, order) == []
    decide(roundel, order)
    (run,) = runs_about(roundel, order)
    roundel.ended(run)
    assert text_of(ask(client, f"refund {order}", stream=True)) == f"Let me see.\n\nDone: refunded 500 for {order}"
    assert (len(runs_about(roundel, order)), len(done(roundel, order))) == (1, 1)


def test_the_same_request_after_its_answer_is_a_new_run_that_repeats_no_write_unasked(roundel, client):
    first = ask(client, f"mail {(to := unique())}")
    assert ask(client, f"mail {to}", extra_headers={"x-stainless-retry-count": "1"}).id == first.id
    for _ in range(2):
        stream = ask(client, f"mail {to}", stream=True)
        assert decide(roundel, to, "reject").kind == "repeat"
        assert f"sent to {to}" in text_of(stream)
    assert (len(runs_about(roundel, to)), len(done(roundel, to))) == (3, 1)
    word = unique()
    assert ask(client, word).id != ask(client, word).id


def test_the_same_request_at_the_same_time_is_one_run(roundel, client):
    text = f"slow {(gate := unique())}"
    with ThreadPoolExecutor(8) as pool:
        streams = list(pool.map(lambda _: ask(client, text, stream=True), range(8)))
    GATES[gate].set()
    assert ({*map(text_of, streams)}, ASKED[text]) == ({"First half, second half."}, 1)


def test_an_idempotency_key_decides_in_the_place_of_the_content(roundel, client):
    text, one, two = f"mail {(to := unique())}", {"Idempotency-Key": unique()}, {"Idempotency-Key": unique()}
    ids = [ask(client, text, extra_headers=headers).id for headers in (one, one, two)]
    assert ids[0] == ids[1] != ids[2] and len(done(roundel, to)) == 2
    with pytest.raises(openai.BadRequestError, match="with another body"):
        ask(client, "something else", extra_headers=one)


def test_an_erased_run_leaves_no_trace_of_its_request(roundel, client):
    id = ask(client, word := unique()).id
    roundel.client.runs.get(id).erase()
    until(lambda: not roundel.sql("SELECT FROM roundel.protocol_requests WHERE run = $1", id))
    assert ask(client, word).id != id


def test_erasing_its_latest_run_forgets_no_write_of_a_requests_first(roundel, client):
    ask(client, f"mail {(to := unique())}")
    for _ in range(2):
        stream = ask(client, f"mail {to}", stream=True)
        review = decide(roundel, to, "reject")
        list(stream)
        roundel.client.runs.get(review.run).erase()
        until(lambda: not roundel.sql("SELECT FROM roundel.protocol_requests WHERE run = $1", review.run))  # noqa: B023
    assert len(done(roundel, to)) == 1


def test_a_failed_run_is_an_error_that_the_client_does_not_retry(roundel, client):
    with pytest.raises(openai.APIStatusError, match="The model will not") as failed:
        ask(client.with_options(max_retries=2), f"fail {(word := unique())}")
    assert (failed.value.status_code, len(runs_about(roundel, word))) == (424, 1)
    with pytest.raises(openai.APIError, match="The model will not"):
        list(ask(client, f"fail {word}", stream=True))


@pytest.mark.parametrize(
    "more",
    [
        {"n": 2},
        {"tools": [{"type": "function", "function": {"name": "f"}}]},
        {"response_format": {"type": "json_object"}},
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(client, more):
    with pytest.raises(openai.BadRequestError) as refused:
        ask(client, "hi", **more)
    assert refused.value.param == next(iter(more))


def test_a_stream_ends_in_an_error_with_its_key(roundel, client):
    made = roundel.key("member", "leaver")
    stream = ask(client.with_options(api_key=made["key"]), f"refund {(order := unique())}", stream=True)
    review_about(roundel, order)
    roundel.client.keys.revoke(made["id"])
    with pytest.raises(openai.APIError, match="key"):
        list(stream)
    decide(roundel, order, "reject")
