"""The schema of `roundel.yaml`. Services read that file from disk, and no HTTP request can change it."""

from typing import Literal, TypeAlias

from pydantic import Field, StrictBool, model_validator

from roundel_contracts.base import Json, Name, StrictContract, VariableName
from roundel_contracts.built_in_tools import HttpConfig, SandboxConfig, WebSearchConfig
from roundel_contracts.exposure import Exposure
from roundel_contracts.hooks import Hook
from roundel_contracts.mcp_servers import McpServer, ServerName
from roundel_contracts.memory_settings import MemoryConfig
from roundel_contracts.models import ModelConfig
from roundel_contracts.policies import Policy
from roundel_contracts.pools import Pool
from roundel_contracts.redaction import Redaction
from roundel_contracts.sign_in import AuthConfig

Action: TypeAlias = Literal["allow", "ask", "deny"]

PROVIDER_KEY_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "OPENAI_API_KEY",
    "GEMINI_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "AWS_BEARER_TOKEN_BEDROCK",
)
"""The variables that count as secrets even if the configuration does not name them."""


class Rule(StrictContract):
    tool: str
    """A tool's name, or a glob."""
    when: dict[str, Json] = Field(default_factory=dict)
    """A condition on the call's `arguments`, after validation and with defaults filled in."""
    action: Action
    review: Policy = Field(default_factory=Policy)

    @model_validator(mode="after")
    def _asks_if_it_has_a_policy(self) -> "Rule":
        if self.action != "ask" and self.review != Policy():
            raise ValueError(f"With `action: {self.action}` nobody is asked. Make it `ask`, or remove `review`.")
        return self


class Permissions(StrictContract):
    """Which tool calls are allowed. Any deny wins. Otherwise a matching rule beats `tools`, and ask beats allow."""

    tools: dict[str, Action] = Field(default_factory=dict)
    """The action for each tool's name or glob. An unlisted tool is allowed if it only reads, and otherwise asks."""
    rules: tuple[Rule, ...] = ()
    repeat_writes: tuple[str, ...] = ()
    """Names or globs of tools whose identical calls are intended, and so open no `repeat` review."""


class Channel(StrictContract):
    """A destination for notices of reviews, such as a Slack channel or a list of e-mail addresses."""

    url_env: VariableName
    """The environment variable that holds the channel's Apprise URL."""
    default: StrictBool = False
    """If true, the channel is told of each review whose policy names no channel."""
    workspaces: tuple[Name, ...] | None = None
    """The workspaces whose reviews the channel may receive. By default, all."""

    def serves(self, workspace: str) -> bool:
        return self.workspaces is None or workspace in self.workspaces


class Configuration(StrictContract):
    name: Name | None = None
    """The project's name, which separates its triggers from other projects'. By default, its folder's path."""
    models: dict[Name, ModelConfig] = Field(default_factory=dict)
    permissions: Permissions = Field(default_factory=Permissions)
    mcp_servers: dict[ServerName, McpServer] = Field(default_factory=dict)
    """MCP servers, besides those in `.mcp.json`. Their tools are named `SERVER__TOOL`."""
    pools: dict[Name, Pool] = Field(default_factory=dict)
    """Worker pools. `roundel serve tools --pool NAME` imports and serves only what that pool lists."""
    hooks: dict[Name, Hook] = Field(default_factory=dict)
    """Incoming webhooks, each served at `POST /v1/hooks/NAME`."""
    expose: Exposure = Field(default_factory=Exposure)
    auth: AuthConfig = Field(default_factory=AuthConfig)
    notify: dict[Name, Channel] = Field(default_factory=dict)
    """The channels that a review's policy may name."""
    redact: Redaction = Field(default_factory=Redaction)
    secrets: tuple[VariableName, ...] = ()
    """Environment variables that tools may read. Their values are scrubbed from all that tools return."""
    files: str = "."
    """The root folder of the file tools, relative to the project."""
    http: HttpConfig = Field(default_factory=HttpConfig)
    web_search: WebSearchConfig | None = None
    sandbox: SandboxConfig = Field(default_factory=SandboxConfig)
    memory: MemoryConfig = Field(default_factory=MemoryConfig)

    @property
    def shared_secrets(self) -> tuple[str, ...]:
        """The secrets that every tool may read. A secret that a pool also lists belongs to that pool alone."""
        return tuple(name for name in self.secrets if not any(name in pool.secrets for pool in self.pools.values()))

    def secret_names(self) -> set[str]:
        passed = (name for server in self.mcp_servers.values() for name in server.secret_names())
        pooled = (name for pool in self.pools.values() for name in pool.secrets)
        keyed = (*self.models.values(), self.web_search, self.memory.embedder, self.memory.store)
        keys = [each.api_key_env for each in keyed if each and each.api_key_env]
        keys += [oidc.client_secret_env] if (oidc := self.auth.oidc) and oidc.client_secret_env else []
        keys += [channel.url_env for channel in self.notify.values()]
        return {*self.secrets, *passed, *pooled, *keys, *(hook.secret for hook in self.hooks.values())}
