"""Every way in which a call fails ends in an error of the right class, after one request."""

import itertools
import threading
import time
from email.utils import formatdate

import pytest

from roundel_contracts.conversation import UserMessage
from roundel_models.errors import ErrorClass
from roundel_stack.ports import free_port
from tests.support.adapters import Adapter, each_format, failure_of, fake
from tests.support.fake_models import Raw, Refuses, Says

pytestmark = each_format
PAY = [("pay", {"amount": 1000})]


@pytest.mark.parametrize(
    ("refusal", "kind"),
    [
        (Refuses(400, message="The rate limit says that the prompt is too long: 5"), ErrorClass.REQUEST),
        (Refuses(402), ErrorClass.QUOTA),
        (Refuses(403), ErrorClass.PERMISSION),
        (Refuses(408), ErrorClass.TIMEOUT),
        (Refuses(413), ErrorClass.TOO_LONG),
        (Refuses(429, message="insufficient_quota"), ErrorClass.RATE_LIMIT),
        (Refuses(429, code="insufficient_quota"), ErrorClass.QUOTA),
        (Refuses(429, code="enforced_spend_limit_reached"), ErrorClass.QUOTA),
        (Refuses(500), ErrorClass.SERVICE),
        (Refuses(529), ErrorClass.SERVICE),
        (Refuses(307, headers={"Location": "/elsewhere"}), ErrorClass.NOT_FOUND),
        (Raw([b"<h1>Bad gateway</h1>"], 502, "text/html"), ErrorClass.SERVICE),
        (Raw([b"<h1>Welcome</h1>"], 200, "text/html"), ErrorClass.NOT_FOUND),
        (Raw([b'{"error": {"code": 429}}'], 200, "application/json"), ErrorClass.RATE_LIMIT),
        (Raw(itertools.repeat(b"x" * 9999), 500, "text/plain"), ErrorClass.SERVICE),
        (Raw([b'[{"error": {"details": [{"reason": "API_KEY_INVALID"}]}}]'], 400), ErrorClass.AUTHENTICATION),
    ],
)
async def test_a_refused_request_is_classified_by_its_status_and_code(format, refusal, kind):
    error = await failure_of(format, refusal)
    assert (error.kind, error.began, error.usage) == (kind, False, None)
    assert str(error).endswith(kind.advice)
    assert len(str(error)) < 1200


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "2", "retry-after-ms": "1500"}, 1.5),
        ({"Retry-After": "-1"}, 0),
        ({"Retry-After": "inf"}, 86400),
        ({"Retry-After": "nan"}, None),
        ({"Retry-After": "soon"}, None),
    ],
)
async def test_the_wait_that_a_server_asks_for_is_passed_on(format, headers, seconds):
    assert (await failure_of(format, Refuses(429, headers=headers))).retry_after == seconds


async def test_the_wait_may_be_a_date(format):
    error = await failure_of(format, Refuses(503, formatdate(time.time() + 1000, usegmt=True)))
    assert 800 < error.retry_after <= 1000


async def test_an_unknown_model_is_named(format):
    with fake(format) as server:
        error = await Adapter(server.config(model="gtp")).failure()
    assert (error.kind, "gtp" in str(error)) == (ErrorClass.NOT_FOUND, True)


async def test_a_request_over_the_window_is_too_long(format):
    with fake(format, window=100) as server:
        error = await Adapter(server.config()).failure(UserMessage(text="word " * 200))
    assert error.kind is ErrorClass.TOO_LONG


async def test_an_unreachable_server_is_named_without_its_password(format):
    address = f"127.0.0.1:{free_port()}"
    error = await Adapter({"provider": format, "model": "x", "base_url": f"http://me:sesame@{address}"}).failure()
    assert (error.kind, error.began) == (ErrorClass.UNREACHABLE, False)
    assert (address in str(error), "sesame" in str(error)) == (True, False)


@pytest.mark.parametrize("answer", [Says("Half of", cut=True), Says(calls=PAY * 2, cut=True), Raw([])])
async def test_a_cut_stream_may_be_tried_again_and_may_have_been_billed(format, answer):
    error = await failure_of(format, answer)
    assert (error.kind, error.began, error.usage) == (ErrorClass.SERVICE, True, None)


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (Says("word " * 100), ErrorClass.OUTPUT_LIMIT),
        (Says(calls=[("pay", {"note": "x" * 500})]), ErrorClass.OUTPUT_LIMIT),
        (Says(calls=PAY, stop="length"), ErrorClass.OUTPUT_LIMIT),
        (Says(calls=[("pay", "")], output_tokens=20), ErrorClass.OUTPUT_LIMIT),
        (Says(calls=[("pay", '{"amount": 1')], stop="a_new_reason"), ErrorClass.UNFINISHED),
        (Says("The terms are as fol", stop="content_filter: RECITATION"), ErrorClass.UNFINISHED),
        (Says("I will not.", stop="refusal"), ErrorClass.REFUSAL),
        (Says(calls=PAY, stop="refusal"), ErrorClass.REFUSAL),
    ],
)
async def test_an_answer_that_was_stopped_gives_no_calls_but_says_what_it_used(format, answer, kind):
    error = await failure_of(format, answer, max_output_tokens=20)
    assert (error.kind, error.began, error.usage.output_tokens > 0) == (kind, True, True)


@pytest.mark.parametrize(
    ("event", "kind"),
    [
        ({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}, ErrorClass.SERVICE),
        ({"type": "error", "error": {"type": "rate_limit_error"}}, ErrorClass.RATE_LIMIT),
        ({"type": "error", "code": "insufficient_quota", "message": "Pay"}, ErrorClass.QUOTA),
        ({"error": {"type": "invalid_request_error", "code": "context_length_exceeded"}}, ErrorClass.TOO_LONG),
        ({"error": {"code": 400, "message": "Bad"}}, ErrorClass.REQUEST),
        ({"error": "out of memory"}, ErrorClass.SERVICE),
        (b"data: {not json\n\n", ErrorClass.SERVICE),
        (b"data: [1]\n\n", ErrorClass.SERVICE),
        (b"data: " + b"[" * 100_000 + b"\n\n", ErrorClass.SERVICE),
    ],
    ids=lambda value: str(value)[:40],
)
async def test_an_error_inside_a_stream_is_classified_by_its_body(format, event, kind):
    error = await failure_of(format, Raw([b": keep alive\n\n", event]))
    assert (error.kind, error.began) == (kind, True)


@pytest.mark.parametrize("before_the_headers", [True, False])
async def test_a_silent_server_is_given_up_on(format, before_the_headers):
    over = threading.Event()

    def words():
        yield "Well"
        over.wait(60)

    with fake(format) as server:
        server.answer = lambda request: (over.wait(60) and Says()) if before_the_headers else Says(words())
        error = await Adapter(server.config(silence_seconds=0.2)).failure()
        over.set()
    assert (error.kind, error.began) == (ErrorClass.TIMEOUT, True)


@pytest.mark.parametrize("answer", [Says(itertools.repeat("x" * 2**18)), Says(calls=[("a", {})] * 1001)])
async def test_an_answer_that_does_not_end_is_ended(format, answer):
    assert (await failure_of(format, answer, max_output_tokens=10**9)).kind is ErrorClass.OUTPUT_LIMIT


async def test_a_line_that_does_not_end_is_ended(format):
    assert (await failure_of(format, Raw(itertools.repeat(b"x" * 2**18)))).kind is ErrorClass.SERVICE
