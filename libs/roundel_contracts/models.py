"""Models: as the operator configures them, and as the catalogue shows them."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field, field_validator

from roundel_contracts.base import (
    BaseUrl,
    Contract,
    Count,
    Json,
    Name,
    Seconds,
    StrictContract,
    VariableName,
    omit_empty,
    with_hint,
)

Tier: TypeAlias = Literal["cheap", "capable", "premium"]
Ability: TypeAlias = Literal["tools", "vision", "json", "streaming"]
Health: TypeAlias = Literal["healthy", "degraded", "unhealthy"]
BreakerState: TypeAlias = Literal["closed", "open", "half_open"]

DEFAULT_CONCURRENCY = 10

_Usd = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_REGION = with_hint(r"^[a-z0-9-]{1,64}$", "Write the region's id, such as eu-west-1 or global.")
_PROJECT = with_hint(r"^[a-z0-9][a-z0-9.:-]{0,127}$", "Write the project's id, such as my-project, and not its name.")


class Price(StrictContract):
    """A model's prices, in USD for a million tokens."""

    input: _Usd
    output: _Usd
    cached_input: _Usd | None = None
    """The price of tokens read from the provider's cache. By default, the same as `input`."""
    cache_write: _Usd | None = None
    """The price of tokens written to the provider's cache. By default, the same as `input`."""


class Retries(StrictContract):
    """Retries of transient failures. Each wait is twice the last, with jitter, and at least what Retry-After asks."""

    times: Annotated[int, Field(ge=0, le=1000, strict=True)] = 3
    first_seconds: Seconds = 1
    longest_seconds: Seconds = 60


class BreakerConfig(StrictContract):
    failures: Count = 5
    """How many consecutive failures open the circuit breaker."""
    seconds: Seconds = 60
    """How long the breaker stays open, before it lets trial calls through one at a time."""
    successes: Count = 2
    """How many consecutive successful trial calls close the breaker."""


class HealthConfig(StrictContract):
    calls: Annotated[int, Field(ge=1, le=10_000, strict=True)] = 100
    """How many recent calls the model's health is judged by."""
    healthy: Annotated[float, Field(ge=0, le=1, strict=True)] = 0.8
    """The success rate at which the model is healthy."""
    degraded: Annotated[float, Field(ge=0, le=1, strict=True)] = 0.5
    """The success rate below which the model is unhealthy."""


class ScriptedCall(StrictContract):
    name: str
    arguments: Json = Field(default_factory=dict)


class ScriptedReply(StrictContract):
    text: str = ""
    tool_calls: tuple[ScriptedCall, ...] = ()
    delay_seconds: Annotated[float, Field(ge=0)] = 0


class ReplyRule(ScriptedReply):
    when: dict[str, Json] = Field(default_factory=dict)
    """A condition on `system`, `first` and `last` (messages, with `role` and `text`) and `replies` (so far)."""


class ModelConfig(StrictContract):
    provider: str
    model: str | None = None
    """The provider's name for the model. For `azure-openai`, the name of the deployment."""
    base_url: BaseUrl | None = None
    api_key_env: VariableName | None = None
    """The environment variable that holds the key. For `openai` and `anthropic`, by default their usual one."""
    region: Annotated[str, Field(pattern=_REGION)] | None = None
    """The region for `bedrock` and `vertex`, such as `eu-west-1` or `global`."""
    project: Annotated[str, Field(pattern=_PROJECT)] | None = None
    """The id of the Google Cloud project, for `vertex`."""
    context_window: Annotated[int, Field(ge=256, strict=True)] | None = None
    """The context window in tokens. Models in the registry need none."""
    max_output_tokens: Count | None = None
    price: Price | None = None
    """The model's prices. Models in the registry need none."""
    abilities: tuple[Ability, ...] | None = None
    """The model's abilities. By default those in the registry, or all for an unknown model."""
    tier: Tier | None = None
    priority: Annotated[int, Field(strict=True)] = 0
    """Among equally healthy models, the one with the highest priority is tried first."""
    fallback: tuple[Name, ...] = ()
    """The models that answer when this one cannot."""
    concurrency: Count | None = None
    """The most concurrent calls in the whole deployment. Without it, each process makes up to 10."""
    requests_per_minute: Count | None = None
    tokens_per_minute: Count | None = None
    """The most input and output tokens. Both rate limits hold for any 60 seconds, in the whole deployment."""
    timeout_seconds: Seconds = 600
    """The timeout of a whole answer."""
    silence_seconds: Seconds = 180
    """How long the server may send nothing."""
    retries: Retries = Field(default_factory=Retries)
    breaker: BreakerConfig = Field(default_factory=BreakerConfig)
    health: HealthConfig = Field(default_factory=HealthConfig)
    caching: bool = True
    """Whether prompts are marked for the provider's cache."""
    max_tokens_key: Literal["max_tokens", "max_completion_tokens"] | None = None
    """The name of the output limit on an `openai-compatible` server. By default, chosen by the model's name."""
    options: dict[str, Json] = Field(default_factory=dict)
    """Extra keys for each request's body, such as `reasoning` or `thinking`."""
    script: tuple[ScriptedReply, ...] = ()
    """The replies of a `scripted` model. The Nth answers a conversation that has had N-1 replies."""
    after_script: ScriptedReply | None = None
    """The reply of a `scripted` model after its script has run out. Without it, such a call fails."""
    rules: tuple[ReplyRule, ...] = ()
    """The rules of a `rules` model. The first whose `when` matches gives the reply."""

    @property
    def has_rates(self) -> bool:
        return bool(self.requests_per_minute or self.tokens_per_minute)

    @property
    def is_limited(self) -> bool:
        """True if the model has a limit that all processes must share."""
        return bool(self.concurrency) or self.has_rates

    @field_validator("options")
    @classmethod
    def _leave_the_limits_alone(cls, options: dict[str, Json]) -> dict[str, Json]:
        """Refuse options that change the output's size, since budgets reserve one `max_output_tokens`."""
        keys = [key for key in ("max_tokens", "max_completion_tokens", "max_output_tokens", "n") if key in options]
        if keys:
            raise ValueError(f"Take {keys[0]} out, and set the model's own max_output_tokens.")
        return options


class ModelSettings(Contract):
    """All of a model's configuration that shapes a request's body. The log keeps it, so that bodies can be rebuilt."""

    provider: str
    model: str | None = omit_empty(None)
    max_output_tokens: int | None = omit_empty(None)
    max_tokens_key: str | None = omit_empty(None)
    caching: bool = omit_empty(False)
    json_mode: bool = omit_empty(False)
    """True if the provider can enforce a JSON Schema."""
    options: dict[str, Json] = omit_empty({})


class ModelCard(Contract):
    """A model's properties, from the configuration and the registry."""

    name: str
    provider: str
    model: str | None = None
    tier: Tier | None = None
    priority: int = 0
    fallback: tuple[str, ...] = ()
    context_window: int | None = None
    output_limit: int | None = None
    """The most tokens that the model can write in one answer."""
    price: Price | None = None
    """The model's prices. Where they vary with the prompt's size or the hour, the highest."""
    abilities: tuple[Ability, ...] = ("tools", "vision", "json", "streaming")


class ModelView(ModelCard):
    """A model with its health, as the orchestrator that answered has observed it."""

    health: Health
    breaker: BreakerState
