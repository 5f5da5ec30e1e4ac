"""What kind of failure a provider reports: by its codes first, and then by its status."""

import math
import re
import time
from collections.abc import Iterator, Mapping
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
    ErrorClass.AUTHENTICATION: ("invalid_api_key", "authentication_error", "API_KEY_INVALID"),
    ErrorClass.NOT_FOUND: ("model_not_found",),
}
"""These say more than the status does."""

_STATUS_MEANT = {
    "permission_error": 403,
    "data_residency_mismatch": 403,
    "not_found_error": 404,
    "timeout_error": 408,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "server_error": 500,
    **dict.fromkeys(
        (
            "invalid_request_error",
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
        400,
    ),
}
"""For an error inside a stream, whose own status is 200."""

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

# Anthropic, vLLM with DeepSeek, and Gemini have no code for it.
_TOO_LONG = re.compile(r"prompt is too long: \d|This model's maximum context length is \d|The input token count ")
_LONGEST_WAIT = 24 * 3600


class Fault(Exception):
    """A failure whose text may still hold the key, and which does not yet say what the call used."""

    def __init__(self, kind: ErrorClass, what: str, *, advice: str | None = None, wait: float | None = None) -> None:
        super().__init__(what)
        self.kind, self.what, self.advice, self.wait = kind, what, advice, wait


def fault_in(body: Json, status: int | None = None, wait: float | None = None) -> Fault:
    """For the body of an error response, or, with no status, for an error event."""
    error = body[0] if isinstance(body, list) and body else body
    error = (error.get("error") or error) if isinstance(error, dict) else error
    fields = error if isinstance(error, dict) else {}
    said = str(fields.get("message") or error or "nothing more").strip()
    kind = _kind(list(_codes(fields)), status, said)
    how = f"answered {status}" if status else "broke off"
    return Fault(kind, f"The model's server {how}: {said.rstrip('.')}.", wait=wait)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """In seconds."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError, OverflowError):
            date = parsedate_tz(headers[name])
            seconds = mktime_tz(date) - time.time() if date else float(headers[name]) * unit
            if not math.isnan(seconds):
                return min(max(seconds, 0), _LONGEST_WAIT)
    return None


def _codes(error: dict[str, Json]) -> Iterator[str]:
    details = error.get("details")
    for part in (error, *(details if isinstance(details, list) else [details])):
        if isinstance(part, dict):
            yield from (str(part[key]) for key in ("code", "error_code", "reason", "type") if part.get(key))


def _kind(codes: list[str], status: int | None, said: str) -> ErrorClass:
    for kind, known in _CODES.items():
        if any(code in known for code in codes):
            return kind
    meant = (int(code) if re.fullmatch("[45][0-9][0-9]", code) else _STATUS_MEANT.get(code) for code in codes)
    status = status or next(filter(None, meant), 500)
    if status == 400 and _TOO_LONG.match(said):
        return ErrorClass.TOO_LONG
    if status < 400:  # A redirect, which is not followed.
        return ErrorClass.NOT_FOUND
    return _STATUSES.get(status, ErrorClass.SERVICE if status >= 500 else ErrorClass.REQUEST)
