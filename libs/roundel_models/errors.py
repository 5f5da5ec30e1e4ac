"""The classes of a model call's failure, each with its code, whether it is retried, and advice for the user."""

from enum import Enum

from roundel_contracts.base import Failure
from roundel_contracts.conversation import Usage


class ErrorClass(Enum):
    UNREACHABLE = "model_unreachable", True, "Check that the server runs, and base_url in roundel.yaml."
    TIMEOUT = "model_timeout", True, "If it is only slow, raise its timeout_seconds or silence_seconds."
    RATE_LIMIT = (
        "model_rate_limit",
        True,
        "Give the model the provider's limits, as requests_per_minute, or a fallback.",
    )
    SERVICE = "model_service", True, "If it lasts, give the model more retries or a fallback."
    UNAVAILABLE = "model_unavailable", True, "Mend that, or give the model a fallback."
    EMPTY = "model_empty_reply", True, "If it lasts, change what the agent is asked, or give the model a fallback."
    UNFINISHED = "model_unfinished", True, "If it lasts, change what the agent is asked, or give the model a fallback."
    AUTHENTICATION = "model_authentication", False, "Check the key in the variable that api_key_env names."
    PERMISSION = "model_permission", False, "Check that the key may use this model."
    QUOTA = "model_quota", False, "Add credit, or raise the spending limit, at the provider."
    NOT_FOUND = "model_not_found", False, "Check model and base_url in roundel.yaml."
    REQUEST = "model_request", False, "Check the model's options in roundel.yaml, and the agent's schemas."
    FILE = "model_file", False, "Check that the provider can fetch and read each image and file, or attach it."
    TOO_LONG = "model_context_length", False, "Set the model's context_window, or give the agent less to read."
    OUTPUT_LIMIT = "model_output_limit", False, "Raise max_output_tokens, or ask for less."
    REFUSAL = "model_refusal", False, "Change what the agent is asked."
    SCRIPT = "script_exhausted", False, "Add one."
    UNKNOWN = "model_error", False, "See the orchestrator's log."

    def __init__(self, code: str, retryable: bool, advice: str) -> None:
        self.code, self.retryable, self.advice = code, retryable, advice

    @property
    def is_outage(self) -> bool:
        """True if the failure counts towards the circuit breaker. Any other concerns only its own request."""
        return self.retryable and self not in (ErrorClass.EMPTY, ErrorClass.UNFINISHED)


class ModelError(Exception):
    def __init__(
        self,
        kind: ErrorClass,
        what: str,
        *,
        advice: str | None = None,
        retry_after: float | None = None,
        usage: Usage | None = None,
        began: bool = False,
    ) -> None:
        """`began` means that the provider took the request, and so may bill it, though no `usage` says how much."""
        message = f"{what} {kind.advice if advice is None else advice}".strip()
        super().__init__(message)
        self.kind, self.retry_after, self.usage, self.began = kind, retry_after, usage, began
        self.failure = Failure(code=kind.code, message=message, retryable=kind.retryable)
