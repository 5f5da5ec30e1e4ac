"""`roundel.yaml`. It is the operator's: services read it from disk, and nothing sets it over HTTP."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from roundel_contracts.base import Authored, Json, Name, Seconds
from roundel_contracts.mcp_servers import McpServer, ServerName
from roundel_contracts.pools import Pool
from roundel_contracts.reviews import Policy

Action: TypeAlias = Literal["allow", "ask", "deny"]
Count = Annotated[int, Field(gt=0, strict=True)]
VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class Price(Authored):
    """USD for a million tokens."""

    input: Annotated[float, Field(ge=0)]
    output: Annotated[float, Field(ge=0)]


class ScriptedCall(Authored):
    name: str
    arguments: Json = Field(default_factory=dict)


class ScriptedReply(Authored):
    text: str = ""
    tool_calls: tuple[ScriptedCall, ...] = ()
    delay_seconds: Annotated[float, Field(ge=0)] = 0


class ModelConfig(Authored):
    provider: str
    model: str | None = None
    """The provider's name for it."""
    base_url: Annotated[str, Field(pattern=r"^https?://")] | None = None
    api_key_env: VariableName | None = None
    """The environment variable that holds the key."""
    max_output_tokens: Count | None = None
    timeout_seconds: Seconds = 600
    """For a whole answer."""
    price: Price | None = None
    script: tuple[ScriptedReply, ...] = ()
    """For `scripted`: the Nth reply answers a conversation that holds N-1 replies."""


class Rule(Authored):
    tool: str
    """A name or a glob."""
    when: dict[str, Json] = Field(default_factory=dict)
    """A condition on `arguments`, as validated and with their defaults."""
    action: Action
    review: Policy = Field(default_factory=Policy)


class Permissions(Authored):
    """A deny anywhere wins. Otherwise a matching rule beats `tools`, and ask beats allow."""

    tools: dict[str, Action] = Field(default_factory=dict)
    """By name or glob. Of those not listed, read tools are allowed and all others ask."""
    rules: tuple[Rule, ...] = ()


class Configuration(Authored):
    models: dict[Name, ModelConfig] = Field(default_factory=dict)
    permissions: Permissions = Field(default_factory=Permissions)
    mcp_servers: dict[ServerName, McpServer] = Field(default_factory=dict)
    """Their tools are called `SERVER__TOOL`. Those of the project's `.mcp.json` are added."""
    pools: dict[Name, Pool] = Field(default_factory=dict)
    """`roundel serve tools --pool NAME` imports and serves only what one lists."""
    secrets: tuple[VariableName, ...] = ()
    """Environment variables that tools may read. Their values are scrubbed from all that tools return."""
    files: str = "."
    """The root of the file tools, from the project folder."""

    def secret_names(self) -> set[str]:
        passed = (name for server in self.mcp_servers.values() for name in server.secret_names())
        pooled = (name for pool in self.pools.values() for name in pool.secrets)
        keys = (model.api_key_env for model in self.models.values() if model.api_key_env)
        return {*self.secrets, *passed, *pooled, *keys}
