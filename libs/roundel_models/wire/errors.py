"""Classifies a provider's errors: by their codes, by the wordings that have no code, and by their status."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

from roundel_contracts.base import Json
from roundel_models.errors import ErrorClass

_CODES = {
    ErrorClass.QUOTA: (
        "insufficient_quota",
        "billing_error",
        "billing_hard_limit_reached",
        "billing_not_active",
        "enforced_spend_limit_reached",
        "credit_balance_too_low",
        "budget_exceeded",
    ),
    ErrorClass.TOO_LONG: ("context_length_exceeded", "exceed_context_size_error", "request_too_large"),
    ErrorClass.REFUSAL: (
        "content_filter",
        "content_policy_violation",
        "image_content_policy_violation",
        "invalid_prompt",
        "bio_policy",
        "misalignment_policy_violation",
    ),
    ErrorClass.FILE: (
        "failed_to_download_image",
        "invalid_image",
        "invalid_image_format",
        "invalid_image_mode",
        "invalid_image_url",
        "invalid_base64_image",
        "image_too_large",
        "image_too_small",
        "image_parse_error",
        "image_file_too_large",
        "image_file_not_found",
        "unsupported_image_media_type",
        "empty_image_file",
    ),
    ErrorClass.AUTHENTICATION: ("invalid_api_key", "authentication_error", "API_KEY_INVALID"),
    ErrorClass.NOT_FOUND: ("model_not_found",),
}
"""The error codes that say more than the HTTP status does."""

_STATUS_MEANT = {
    "permission_error": 403,
    "data_residency_mismatch": 403,
    "not_found_error": 404,
    "timeout_error": 408,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "server_error": 500,
    "invalid_request_error": 400,
    "validationException": 400,
    "modelTimeoutException": 408,
    "throttlingException": 429,
}
"""The status that a code stands for in an error inside a stream, whose own status is 200."""

_STATUSES = {
    401: ErrorClass.AUTHENTICATION,
    402: ErrorClass.QUOTA,
    403: ErrorClass.PERMISSION,
    404: ErrorClass.NOT_FOUND,
    405: ErrorClass.NOT_FOUND,
    408: ErrorClass.TIMEOUT,
    409: ErrorClass.SERVICE,
    413: ErrorClass.TOO_LONG,
    429: ErrorClass.RATE_LIMIT,
}

_WORDINGS = {
    ErrorClass.QUOTA: (
        r"credit balance is too low",  # Anthropic, with 400
        r"reached your specified (workspace )?API usage limits",
        r"(exceeded|reached) (its|your) (monthly )?spend(ing)? (cap|limit)",  # Gemini, with 429; xAI
        r"credits are depleted",
        r"insufficient (credits|balance)",  # OpenRouter, DeepSeek
        r"\bkey limit exceeded",  # OpenRouter, with 403
    ),
    ErrorClass.TOO_LONG: (
        r"(^|[:\-\"'] ?)(the )?(prompt|input) is too long",  # Anthropic, Bedrock
        r"exceed context limit",
        r"maximum (context|prompt) length (is|of) (only )?\d",  # vLLM, DeepSeek, OpenRouter, xAI
        r"input token count .{0,30}exceeds",  # Gemini
        r"input token count is \d",  # Vertex
        r"exceeds the (available )?context (window|size)",  # OpenAI, llama.cpp
        r"(longer|greater) than the (model's context|context|maximum model) length",  # SGLang, LM Studio, vLLM
        r"context length (is|of) only \d",
        r"too large for model with \d",  # Mistral
        r"reduce the length of the messages",  # Groq
        r"exceeded model token limit",  # Moonshot
        r"ContextWindowExceededError",  # LiteLLM
    ),
    ErrorClass.FILE: (
        r"(unable to|failed to|cannot|could not|error while|timeout while) (download|fetch|load)(ing)? "
        r"(the |an? )?(image|file|media|content from|https?:)",
        r"(could not|unable to) process (input )?image",
        r"url=(URL\()?'https?://\S+\.(png|jpe?g|gif|webp|pdf)\b",  # vLLM, with 500
    ),
}
"""Patterns to find anywhere in a message, since gateways put their own words first and may change the status."""
_WORDED = {kind: re.compile("|".join(wordings), re.IGNORECASE) for kind, wordings in _WORDINGS.items()}
_LONGEST_WAIT = 24 * 3600


class WireError(Exception):
    """A failure whose text may still hold the key, and which does not yet say what the call used."""

    def __init__(self, kind: ErrorClass, what: str, *, advice: str | None = None, wait: float | None = None) -> None:
        super().__init__(what)
        self.kind, self.what, self.advice, self.wait = kind, what, advice, wait


def classify_error(body: Json, status: int | None = None, wait: float | None = None) -> WireError:
    """Classify the body of an error response or, with no status, an error event in a stream."""
    error = _error_in(body)
    metadata = error.get("metadata")
    # OpenRouter says "Provider returned error", and quotes the provider's own body.
    errors = [error, _error_in(metadata["raw"])] if isinstance(metadata, dict) and metadata.get("raw") else [error]
    said = ": ".join(str(each.get("message") or each or "nothing more").strip().rstrip(".") for each in errors)
    parts = [part for each in errors for part in _parts(each)]
    codes = [str(part[key]) for part in parts for key in ("code", "error_code", "reason", "type") if part.get(key)]
    waits = [each for each in (wait, *map(_retry_delay, parts)) if each is not None]
    how = f"answered {status}" if status else "broke off"
    return WireError(_kind(codes, status, said), f"The model's server {how}: {said}.", wait=max(waits, default=None))


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that a response's headers ask to wait, if any."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError, OverflowError):
            date = parsedate_tz(headers[name])
            seconds = mktime_tz(date) - time.time() if date else float(headers[name]) * unit
            if not math.isnan(seconds):
                return min(max(seconds, 0), _LONGEST_WAIT)
    return None


def _error_in(body: Json) -> dict[str, Json]:
    if isinstance(body, str):
        with suppress(ValueError, RecursionError):
            body = json.loads(body)
    error = body[0] if isinstance(body, list) and body else body
    error = (error.get("error") or error) if isinstance(error, dict) else error
    return error if isinstance(error, dict) else {"message": error or "nothing more"}


def _parts(error: dict[str, Json]) -> list[dict[str, Json]]:
    details = error.get("details")
    return [part for part in (error, *(details if isinstance(details, list) else [details])) if isinstance(part, dict)]


def _retry_delay(detail: dict[str, Json]) -> float | None:
    """Google's `RetryInfo`, whose wait is written as `34.5s`."""
    found = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)s", str(detail.get("retryDelay")))
    return min(float(found[1]), _LONGEST_WAIT) if found else None


def _kind(codes: list[str], status: int | None, said: str) -> ErrorClass:
    for kind, known in _CODES.items():
        if any(code in known for code in codes):
            return kind
    meant = (int(code) if re.fullmatch("[45][0-9][0-9]", code) else _STATUS_MEANT.get(code) for code in codes)
    status = status or next(filter(None, meant), 500)
    for kind, wording in _WORDED.items():
        # A limit on tokens a minute also asks for shorter messages.
        if (status != 429 or kind is ErrorClass.QUOTA) and wording.search(said):
            return kind
    if status < 400:  # A redirect, which is not followed.
        return ErrorClass.NOT_FOUND
    return _STATUSES.get(status, ErrorClass.SERVICE if status >= 500 else ErrorClass.REQUEST)
