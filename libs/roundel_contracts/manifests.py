"""`plugin.json` and `bundle.json`."""

import re
from typing import Annotated, Literal, TypeAlias

from pydantic import AfterValidator, ConfigDict, Field, field_validator, model_validator

from roundel_contracts.base import Json, Name, StrictContract
from roundel_contracts.conversation import Effect, ToolSpec
from roundel_contracts.definitions import PLUGIN_PATTERN

Permission: TypeAlias = Literal[
    "read_workspace",
    "write_workspace",
    "read_graph",
    "write_graph",
    "run_tools",
    "run_skills",
    "run_workflows",
    "run_agents",
    "network",
    "manage_memory",
]

MEANINGS: dict[Permission, str] = {
    "read_workspace": "read the workspace's definitions and runs, and the values that it has stored",
    "write_workspace": "store and delete values of its own in the workspace",
    "read_graph": "read the knowledge graph",
    "write_graph": "add to the knowledge graph, with documents that searches find too",
    "run_tools": "call tools, under their usual permissions",
    "run_skills": "run skills",
    "run_workflows": "run workflows and teams",
    "run_agents": "run agents",
    "network": "make HTTP requests to public addresses, and those under http.allow",
    "manage_memory": "search, add and delete memories",
}

MAX_CALL_SECONDS = 900

_SEMVER = re.compile(r"(0|[1-9][0-9]*)(\.(0|[1-9][0-9]*)){2}(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?")


def _an_id(id: str) -> str:
    if not re.fullmatch(PLUGIN_PATTERN, id):
        raise ValueError("Use 2 to 64 of a-z, 0-9, '-' and '_'.")
    return id


def _a_version(version: str) -> str:
    if len(version) > 100 or not _SEMVER.fullmatch(version):
        raise ValueError("Give a semantic version, such as 1.0.0.")
    return version


_Line = Annotated[str, Field(max_length=200)]
_Text = Annotated[str, Field(max_length=4000)]
_Names = Annotated[tuple[_Line, ...], Field(max_length=200)]


class _ManifestPart(StrictContract):
    model_config = ConfigDict(defer_build=True)


class Function(_ManifestPart):
    """A plugin's tool or action: the entrypoint's function of this name, with `_` for `-`. May be given as a name."""

    name: Name
    description: _Text = ""
    effect: Effect = "write"
    parameters: dict[str, Json] | None = None
    """A JSON Schema of the arguments. Without one, any are passed on."""
    timeout_seconds: Annotated[float, Field(gt=0, le=MAX_CALL_SECONDS, strict=True)] = 30

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, given: Json) -> Json:
        return {"name": given} if isinstance(given, str) else given


class Provides(_ManifestPart):
    tools: Annotated[tuple[Function, ...], Field(max_length=200)] = ()
    """The plugin's tools, each offered as `ID__NAME`."""
    actions: Annotated[tuple[Function, ...], Field(max_length=200)] = ()
    skills: _Names = ()
    agents: _Names = ()
    teams: _Names = ()
    workflows: _Names = ()
    """The names or files of the definitions in the plugin's `workflows` folder. The three lists above are alike."""


class ManifestBase(_ManifestPart):
    version: Annotated[str, AfterValidator(_a_version)]
    name: _Line = ""
    description: _Text = ""
    author: _Line = ""
    homepage: Annotated[str, Field(max_length=2000)] = ""
    roundel_version: _Line = ""
    """The compatible versions of Roundel, such as `>=0.1,<1`. A bare version is a minimum."""

    @field_validator("homepage")
    @classmethod
    def _on_the_web(cls, url: str) -> str:
        if url and not url.lower().startswith(("http://", "https://")):
            raise ValueError("Give a URL that begins with https://.")
        return url


class Manifest(ManifestBase):
    """`plugin.json`."""

    id: Annotated[str, AfterValidator(_an_id)]
    entrypoint: _Line = "main.py"
    provides: Provides = Field(default_factory=Provides)
    permissions: tuple[Permission, ...] = ()

    def functions(self) -> dict[str, Function]:
        """The plugin's tools and actions, by their names in the tool pipeline."""
        tools = {f"{self.id}__{each.name}": each for each in self.provides.tools}
        return tools | {f"{self.id}.{each.name}": each for each in self.provides.actions}

    def spec(self, name: str, function: Function) -> ToolSpec:
        usual = {"type": "object", "properties": {}, "additionalProperties": function.parameters is None}
        parameters = usual | {key: each for key, each in (function.parameters or {}).items() if key != "$schema"}
        return ToolSpec(
            name=name, description=function.description, parameters=parameters, effect=function.effect, plugin=self.id
        )

    def specs(self) -> dict[str, ToolSpec]:
        return {name: self.spec(name, function) for name, function in self.functions().items()}


class BundleManifest(ManifestBase):
    """`bundle.json`, of a team or a workflow."""

    id: Name
    """The name of the bundle's team or workflow."""
    definitions: Annotated[tuple[dict[str, Json], ...], Field(max_length=1000)] = ()
    """Inline definitions, besides those in the folders `agents`, `skills`, `teams` and `workflows`."""
