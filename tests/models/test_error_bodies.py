"""Errors as providers and gateways word them."""

import json

import pytest

from roundel_models.errors import ErrorClass
from roundel_models.wire.errors import classify_error

QUOTA, TOO_LONG, FILE = ErrorClass.QUOTA, ErrorClass.TOO_LONG, ErrorClass.FILE
WORDED = [
    (400, "Your credit balance is too low to access the Anthropic API.", QUOTA),
    (400, "You have reached your specified workspace API usage limits. You will regain access on 2027-01-01.", QUOTA),
    (429, "Your project has exceeded its monthly spending cap.", QUOTA),
    (429, "Your prepayment credits are depleted.", QUOTA),
    (429, "You exceeded your current quota, please check your plan and billing details.", ErrorClass.RATE_LIMIT),
    (429, "Too many tokens a minute. Please reduce the length of the messages.", ErrorClass.RATE_LIMIT),
    (400, 'litellm.BadRequestError: AnthropicException - {"message":"prompt is too long: 9 tokens > 8"}', TOO_LONG),
    (400, "input length and `max_tokens` exceed context limit: 174167 + 64000 > 200000", TOO_LONG),
    (400, "Input is too long for requested model.", TOO_LONG),
    (400, "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).", TOO_LONG),
    (400, "The input token count exceeds the maximum number of tokens allowed 1048576.", TOO_LONG),
    (400, "Unable to submit request because the input token count is 135538 but model only supports 131072", TOO_LONG),
    (400, "This endpoint's maximum context length is 32768 tokens.", TOO_LONG),
    (400, "This model's maximum prompt length is 131072 but the request contains 537812 tokens.", TOO_LONG),
    (400, "You passed 9 input tokens. However, the model's context length is only 8 tokens.", TOO_LONG),
    (500, "The input (1492905 tokens) is longer than the model's context length (1048576 tokens).", TOO_LONG),
    (502, "upstream: Your input exceeds the context window of this model.", TOO_LONG),
    (400, "Invalid 'tools[0].description': string too long.", ErrorClass.REQUEST),
    (400, "Unable to download the file. Please verify the URL and try again.", FILE),
    (400, "Cannot fetch content from the provided URL.", FILE),
    (500, "404, message='Not Found', url='https://example.com/cat.png'", FILE),
    (500, "Failed to load the model.", ErrorClass.SERVICE),
]


@pytest.mark.parametrize(("status", "message", "kind"), WORDED)
def test_what_has_no_code_is_known_by_its_wording(status, message, kind):
    assert classify_error({"error": {"message": message}}, status).kind is kind


def test_an_image_that_cannot_be_fetched_is_no_outage():
    assert not classify_error({"code": "failed_to_download_image", "message": "No."}).kind.is_outage


@pytest.mark.parametrize(("delay", "seconds"), [("34s", 34), ("0.5s", 0.5), ("9" * 400 + "s", 86400), ("soon", None)])
def test_gemini_gives_its_wait_in_the_body(delay, seconds):
    details = [{"violations": []}, {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay}]
    fault = classify_error([{"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "details": details}}], 429)
    assert (fault.kind, fault.wait) == (ErrorClass.RATE_LIMIT, seconds)


@pytest.mark.parametrize("status", [400, None])
@pytest.mark.parametrize(
    ("raw", "kind"),
    [
        (json.dumps({"error": {"message": "The cause", "code": "context_length_exceeded"}}), TOO_LONG),
        ({"error": {"message": "The cause: prompt is too long: 9 tokens"}}, TOO_LONG),
        ("The cause, in plain words", ErrorClass.REQUEST),
    ],
)
def test_openrouter_quotes_the_real_cause(status, raw, kind):
    fault = classify_error(
        {"error": {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}}, status
    )
    assert (fault.kind, "Provider returned error: The cause" in fault.what) == (kind, True)
