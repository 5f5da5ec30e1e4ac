"""A plugin's only way to the world outside its sandbox."""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from roundel.plugin.errors import HostError

Ask = Callable[[str, dict[str, Any]], Any]


@dataclass(frozen=True)
class Response:
    status: int
    url: str
    headers: Mapping[str, str]
    body: bytes
    charset: str | None
    cut: bool
    """True if the body was truncated at `http.max_bytes`."""

    @property
    def text(self) -> str:
        return self.body.decode(self.charset or "utf-8", "replace")

    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True)
class Run:
    """A run that the call started, once it had ended or needed a person."""

    id: str
    status: str
    output: Any
    error: Mapping[str, Any] | None
    _ask: Ask = field(repr=False)

    def result(self) -> Any:
        """Return the run's output, waiting for reviews until the call's timeout. Raises `HostError` if it failed."""
        run = self if self.status == "succeeded" else Run(**self._ask("await_run", {"id": self.id}), _ask=self._ask)
        if run.status != "succeeded":
            raise HostError(f"{run.id} {run.status}: {run.error['message']}" if run.error else f"{run.id} {run.status}")
        return run.output


@dataclass(frozen=True)
class Host:
    """Given to a function that has a parameter `host`. Each method names the permission that it needs."""

    idempotency_key: str
    """A key that is the same for every execution of this call. Pass it on to the system that you change."""
    run_id: str
    step: str
    workspace: str
    started_by: str
    """The person for whom the plugin acts."""
    _ask: Ask = field(repr=False)

    def definitions(self) -> list[dict[str, Any]]:
        """List the `name`, `kind`, `version` and `description` of up to 1,000 definitions. Needs `read_workspace`."""
        return list(self._ask("definitions", {}))

    def runs(self, *, status: str | None = None, target: str | None = None, limit: int = 100) -> list[dict[str, Any]]:
        """List runs, newest first. Needs `read_workspace`."""
        return list(self._ask("runs", {"status": status, "target": target, "limit": limit}))

    def get(self, key: str, default: Any = None) -> Any:
        """Read a value that this plugin has stored in this workspace. Needs `read_workspace`."""
        return next(iter(self._ask("get", {"key": key})), default)

    def keys(self, prefix: str = "") -> list[str]:
        """List the keys of this plugin's stored values. Needs `read_workspace`."""
        return list(self._ask("keys", {"prefix": prefix}))

    def put(self, key: str, value: Any) -> None:
        """Store any JSON value, until the plugin is uninstalled. Needs `write_workspace`."""
        self._ask("put", {"key": key, "value": value})

    def delete(self, key: str) -> None:
        """Delete a stored value. Needs `write_workspace`."""
        self._ask("delete", {"key": key})

    def search_graph(self, query: str, limit: int = 20) -> list[dict[str, Any]]:
        """Find the nodes whose names match best. Needs `read_graph`."""
        return list(self._ask("search_graph", {"query": query, "limit": limit}))

    def neighbours(self, node: str, hops: int = 1, limit: int = 50) -> dict[str, Any]:
        """Return the `nodes` and `edges` around a node, given by its id or any of its names. Needs `read_graph`."""
        return dict(self._ask("neighbours", {"node": node, "hops": hops, "limit": limit}))

    def graph_path(self, source: str, target: str) -> dict[str, Any]:
        """Return the `nodes` and `edges` of a shortest path. Needs `read_graph`."""
        return dict(self._ask("graph_path", {"source": source, "target": target}))

    def add_to_graph(self, id: str, text: str, title: str | None = None) -> None:
        """Add what a text names to the graph, in place of an earlier text with this id. Needs `write_graph`."""
        self._ask("add_to_graph", {"id": id, "text": text, "title": title})

    def remove_from_graph(self, id: str) -> None:
        """Remove what the text with this id added to the graph. Needs `write_graph`."""
        self._ask("remove_from_graph", {"id": id})

    def remember(self, content: str, kind: str = "long_term", tags: Sequence[str] = ()) -> dict[str, Any]:
        """Store a memory, and return it with its `id`. Needs `manage_memory`."""
        return dict(self._ask("remember", {"content": content, "kind": kind, "tags": tags}))

    def recall(self, query: str = "", tags: Sequence[str] = (), limit: int = 5) -> list[dict[str, Any]]:
        """Search memories, without other people's personal ones. Needs `manage_memory`."""
        return list(self._ask("recall", {"query": query, "tags": tags, "limit": limit}))

    def forget(self, id: str) -> None:
        """Delete a memory. Needs `manage_memory`."""
        self._ask("forget", {"id": id})

    def run_tool(self, name: str, arguments: Mapping[str, Any] | None = None) -> Run:
        """Call a tool, as a run of its own. Needs `run_tools`."""
        return self._run("run_tool", name=name, arguments=dict(arguments or {}))

    def run_skill(self, name: str, input: Any = None) -> Run:
        """Run a skill. Needs `run_skills`."""
        return self._run("run_skill", name=name, input=input)

    def run_workflow(self, name: str, input: Any = None) -> Run:
        """Run a workflow or a team. Needs `run_workflows`."""
        return self._run("run_workflow", name=name, input=input)

    def run_agent(self, name: str, input: Any = None) -> Run:
        """Run an agent. Needs `run_agents`."""
        return self._run("run_agent", name=name, input=input)

    def http(self, method: str, url: str, *, headers: Mapping[str, str] | None = None, body: Any = None) -> Response:
        """Send an HTTP request. A body that is neither text nor bytes is sent as JSON. Needs `network`."""
        headers = dict(headers or {})
        if not isinstance(body, str | bytes | None):
            body = json.dumps(body)
            if "content-type" not in map(str.lower, headers):
                headers["Content-Type"] = "application/json"
        sent = None if body is None else b64encode(body.encode() if isinstance(body, str) else body).decode()
        got = self._ask("http", {"method": method.upper(), "url": url, "headers": headers, "body": sent})
        return Response(**got | {"body": b64decode(got["body"])})

    def _run(self, verb: str, **arguments: Any) -> Run:
        return Run(**self._ask(verb, arguments), _ask=self._ask)
