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
    """Whether the body was longer than `http.max_bytes`."""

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
        """Its output. This waits for people too, within the call's own time. Raises `HostError` if it failed."""
        run = self if self.status == "succeeded" else Run(**self._ask("await_run", {"id": self.id}), _ask=self._ask)
        if run.status != "succeeded":
            raise HostError(f"{run.id} {run.status}: {run.error['message']}" if run.error else f"{run.id} {run.status}")
        return run.output


@dataclass(frozen=True)
class Host:
    """Given to a function that has a parameter `host`. Each method names the permission that it needs."""

    idempotency_key: str
    """The same for every execution of this call. Pass it on to the system that you change."""
    run_id: str
    step: str
    workspace: str
    started_by: str
    """The person for whom the plugin acts."""
    _ask: Ask = field(repr=False)

    def definitions(self) -> list[dict[str, Any]]:
        """`read_workspace`. The `name`, `kind`, `version` and `description` of the first thousand."""
        return list(self._ask("definitions", {}))

    def runs(self, *, status: str | None = None, target: str | None = None, limit: int = 100) -> list[dict[str, Any]]:
        """`read_workspace`. Newest first."""
        return list(self._ask("runs", {"status": status, "target": target, "limit": limit}))

    def get(self, key: str, default: Any = None) -> Any:
        """`read_workspace`. A value that this plugin has stored in this workspace."""
        return next(iter(self._ask("get", {"key": key})), default)

    def keys(self, prefix: str = "") -> list[str]:
        """`read_workspace`."""
        return list(self._ask("keys", {"prefix": prefix}))

    def put(self, key: str, value: Any) -> None:
        """`write_workspace`. Any JSON value, kept until the plugin is uninstalled."""
        self._ask("put", {"key": key, "value": value})

    def delete(self, key: str) -> None:
        """`write_workspace`."""
        self._ask("delete", {"key": key})

    def search_graph(self, query: str, limit: int = 20) -> list[dict[str, Any]]:
        """`read_graph`. The nodes whose names match best."""
        return list(self._ask("search_graph", {"query": query, "limit": limit}))

    def neighbours(self, node: str, hops: int = 1, limit: int = 50) -> dict[str, Any]:
        """`read_graph`. The `nodes` and `edges` around a node, which is given by its id or any of its names."""
        return dict(self._ask("neighbours", {"node": node, "hops": hops, "limit": limit}))

    def graph_path(self, source: str, target: str) -> dict[str, Any]:
        """`read_graph`. The `nodes` and `edges` of a shortest path."""
        return dict(self._ask("graph_path", {"source": source, "target": target}))

    def add_to_graph(self, id: str, text: str, title: str | None = None) -> None:
        """`write_graph`. The graph takes in what the text names, in place of what an earlier text of this id did."""
        self._ask("add_to_graph", {"id": id, "text": text, "title": title})

    def remove_from_graph(self, id: str) -> None:
        """`write_graph`."""
        self._ask("remove_from_graph", {"id": id})

    def remember(self, content: str, kind: str = "long_term", tags: Sequence[str] = ()) -> dict[str, Any]:
        """`manage_memory`. It gives the memory, with its `id`."""
        return dict(self._ask("remember", {"content": content, "kind": kind, "tags": tags}))

    def recall(self, query: str = "", tags: Sequence[str] = (), limit: int = 5) -> list[dict[str, Any]]:
        """`manage_memory`. Other people's personal memories are left out."""
        return list(self._ask("recall", {"query": query, "tags": tags, "limit": limit}))

    def forget(self, id: str) -> None:
        """`manage_memory`."""
        self._ask("forget", {"id": id})

    def run_tool(self, name: str, arguments: Mapping[str, Any] | None = None) -> Run:
        """`run_tools`."""
        return self._run("run_tool", name=name, arguments=dict(arguments or {}))

    def run_skill(self, name: str, input: Any = None) -> Run:
        """`run_skills`."""
        return self._run("run_skill", name=name, input=input)

    def run_workflow(self, name: str, input: Any = None) -> Run:
        """`run_workflows`. A workflow or a team."""
        return self._run("run_workflow", name=name, input=input)

    def run_agent(self, name: str, input: Any = None) -> Run:
        """`run_agents`."""
        return self._run("run_agent", name=name, input=input)

    def http(self, method: str, url: str, *, headers: Mapping[str, str] | None = None, body: Any = None) -> Response:
        """`network`. A body that is neither text nor bytes is sent as JSON."""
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
