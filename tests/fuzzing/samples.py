"""A request that succeeds for each operation. This runs beside Schemathesis, where Roundel is not installed."""

import io
import json
import re
import tarfile
from dataclasses import dataclass
from itertools import count

import requests

ECHO = {"tool": "echo", "args": {"value": "${input}"}, "retries": 1, "timeout_seconds": 60}
AGENT = {
    "prompt": "Answer.", "tools": ["echo"], "capabilities": ["answering"], "max_iterations": 2, "memory": True,
    "budget": {"usd": 1, "seconds": 60}, "output_schema": {"type": "object", "properties": {"a": {"type": "string"}}},
}  # fmt: skip
TEAM = {
    "strategy": "sequential",
    "members": [
        ECHO,
        {"id": "each", "tool": "echo", "for_each": [1, 2], "concurrency": 2, "args": {"value": "${item}"}},
        {"strategy": "conditional", "when": {"steps.echo.output": {"$ne": 1}}, "then": {"agent": "helper"}},
        {"review": "Well?", "policy": {"quorum": 1, "timeout_seconds": 86400, "approvers": ["admin"]}},
    ],
}
WORKFLOW = {
    "nodes": [{"id": "in", "type": "trigger", "trigger": "webhook"}, {"id": "out", "type": "tool", **ECHO}],
    "edges": [{"from": "in", "to": "out"}],
}
QUICK = {"strategy": "sequential", "members": [ECHO]}
PAYING = {"strategy": "sequential", "members": [{"tool": "send_email"}, {"agent": "helper"}]}
MEMORY = {"content": "Tea at four.", "kind": "short_term", "tags": ["tea"], "metadata": {"a": 1}, "ttl_seconds": 86400}
TEXT = "Ada Lovelace wrote to Charles Babbage."


@dataclass
class Archive:
    MEDIA_TYPE = "application/gzip"
    content: dict
    """The manifest of a plugin."""

    def encoded(self):
        files = {"plugin.json": json.dumps(self.content), "main.py": "def act(text=''): return text"}
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
            for name, text in files.items():
                (entry := tarfile.TarInfo(name)).size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
        return packed.getvalue()


@dataclass
class Lines:
    MEDIA_TYPE = "application/jsonl"
    content: list

    def encoded(self):
        return "".join(json.dumps(each, separators=(",", ":")) + "\n" for each in self.content).encode()


class Samples:
    def __init__(self, url, key, receiver):
        self._url, self._receiver, self._numbers = url, receiver, count()
        self._http = requests.Session()
        self._http.headers["Authorization"] = f"Bearer {key}"
        named = {"helper": {"prompt": "Help."}, "waits": {"strategy": "sequential", "members": [{"review": "Well?"}]}}
        self._named = named | {"quick": QUICK, "hooked": WORKFLOW, "pays": PAYING}
        self._define(*self._named)

    def _define(self, *names):
        self._send("PUT", "definitions", {"definitions": [self._named[name] | {"name": name} for name in names]})

    def of(self, name, route):
        """Return an operation's path parameters, query and body, about things that are made for it."""
        collection, *parameters = re.findall(r"(?<=^/v1/)[\w-]+|(?<={)\w+", route)
        values = self._path(name, collection) if parameters else ()
        values = values if isinstance(values, tuple) else (values,)
        return dict(zip(parameters, values, strict=True)), self._query(name), self._body(name)

    def used(self, name, response):
        """Delete what would go on working in the background, and put back a definition that the samples need."""
        if name == "delete_definition" and (deleted := response.request.url.rpartition("/")[2]) in self._named:
            self._define(deleted)
        if name == "create_webhook":  # A workspace holds only so many webhooks and schedules.
            self._send("DELETE", f"webhooks/{response.json()['id']}")
        if name == "create_schedule":
            self._send("DELETE", f"schedules/{response.json()['name']}")

    def _path(self, name, collection):
        new = self._name()
        match name:
            case "get_prompt":
                run = self._run("helper")["id"]
                return run, next(
                    it["seq"] for it in self._items(f"runs/{run}/events") if it["type"] == "model.requested"
                )
            case "compare_runs":
                return self._run("quick")["id"], self._run("waits")["id"]
            case "withdraw_message":
                run = self._run("pays")["id"]
                return run, self._send("POST", f"runs/{run}/messages", {"content": "Hurry."})["id"]
            case "get_attachment":
                return self._run("quick", input={"type": "file", "url": "data:text/plain,Tea"})["input"]["url"][-64:]
            case "erase_run":
                return self._run("quick")["id"]
            case "get_erasure":
                self._send("DELETE", f"runs/{(run := self._run('quick')['id'])}")
                return run
            case "retry_run":
                return self._send("POST", f"runs/{self._run('waits')['id']}/cancel")["id"]
            case "resume_run":
                return self._send("POST", f"runs/{self._run('waits')['id']}/pause")["id"]
            case "install_bundle" | "clone_bundle":
                return "approved-request"
            case "run_action":
                return self._send("POST", f"plugins/{self._upload('plugins')}/enable")["id"], "act"
            case "disable_plugin":
                return self._send("POST", f"plugins/{self._upload('plugins')}/enable")["id"]
            case "install_plugin":
                return self._upload("marketplace")
            case "put_definition" | "register_template" | "put_memory":
                return new
        match collection:
            case "runs":
                return self._run("pays")["id"]
            case "reviews":
                return self._run("pays")["reviews"][0]["id"]
            case "grants":
                review = self._run("pays")["reviews"][0]["id"]
                return self._send("POST", f"reviews/{review}/decision", {"decision": "approve", "remember": "run"})[
                    "grant"
                ]
            case "threads":
                return self._run("helper", thread=new)["thread"]
            case "events":
                return self._items("events?limit=1")[0]["position"]
            case "hooks":
                return "hooked"
            case "members":
                return self._send("PUT", f"members/{new}", {"role": "member"})["principal"]
            case "definitions" | "templates":
                self._send("PUT", f"templates/{new}", AGENT)
                return new
            case "documents" | "collections":
                within = {"collection": new} if collection == "collections" else {}
                self._send("POST", "documents", {"documents": [{"id": new, "text": TEXT}], **within})
                return new
            case "saved-teams":
                self._run("quick")
                return self._items("saved-teams")[0]["id"]
            case "plugins" | "marketplace":
                return self._upload(collection)
            case "schedules":
                return self._send("POST", collection, self._body("create_schedule"))["name"]
        makers = {"workspaces": "create_workspace", "keys": "issue_key", "memories": "remember", "plans": "create_plan"}
        makers |= {"snapshots": "take_snapshot", "webhooks": "create_webhook", "signals": "send_signal"}
        makers |= {"batches": "create_batch"}
        return self._send("POST", collection, self._body(makers[collection]))["id"]

    def _query(self, name):
        if name in ("get_neighbours", "get_graph_context", "find_path"):
            self._path(name, "documents")
        match name:
            case "get_neighbours":
                return {"node": "Ada Lovelace"}
            case "get_graph_context":
                return {"query": TEXT}
            case "find_path":
                return {"source": "Ada Lovelace", "target": "Charles Babbage"}
            case "list_presence" | "withdraw_presence":
                return {"run": self._send("POST", "presence", self._body("announce_presence"))["run"]}
        return {}

    def _body(self, name):
        new = self._name()
        match name:
            case "announce_presence":
                return {"run": self._run("waits")["id"], "seconds": 60}
            case "import_bundle" | "validate_bundle" | "upload_plugin":
                action = {"name": "act", "effect": "read", "parameters": {"properties": {"text": {"type": "string"}}}}
                provides = {"actions": [action | {"timeout_seconds": 30}]}
                version = f"1.0.{next(self._numbers)}"  # Of one id, since a workspace holds only so many.
                return Archive({"id": "sample", "version": version, "roundel_version": ">=0.1", "provides": provides})
            case "import_run":
                return self._export(f"runs/{self._run('quick')['id']}/export")
            case "import_snapshot":
                self._send("POST", "memories", MEMORY)
                return self._export(f"snapshots/{self._path(name, 'snapshots')}/export")
            case "search_documents":
                self._path(name, "documents")
                return {
                    "query": TEXT,
                    "filter": {"year": {"$in": [1843]}},
                    "pattern": "multi_query",
                    "rewrites": ["Ada"],
                }
        return {
            "create_workspace": {"id": new, "limits": {"active_runs": 5}},
            "set_limits": {"active_runs": 5},
            "add_member": {"principal": new, "role": "viewer"},
            "set_member": {"role": "viewer"},
            "issue_key": {"principal": new, "role": "member", "expires_at": "2999-01-01T00:00:00Z"},
            "issue_token": {"seconds": 60},
            "apply_definitions": {"definitions": [AGENT | {"name": new}, WORKFLOW | {"name": f"{new}-flow"}]},
            "validate_definition": TEAM | {"name": new},
            "put_definition": TEAM,
            "register_template": AGENT,
            "ingest_documents": {"documents": [{"id": new, "text": TEXT, "title": "A", "metadata": {"year": 1843}}]},
            "call_hook": {"order": 7},
            "run_saved_team": {"input": 7, "budget": {"steps": 9}},
            "install_bundle": {"replace": True},
            "clone_bundle": {"id": new},
            "remember": MEMORY,
            "put_memory": MEMORY,
            "recall": {"query": "tea"},
            "create_plan": {"task": "Find circular imports", "rules": True, "review": True},
            "edit_plan": {"definition": TEAM},
            "accept_plan": {},
            "install_plugin": {},
            "grant_plugin": {"grants": []},
            "run_action": {"args": {"text": "a"}},
            "decide_review": {"decision": "modify", "value": {"to": "ada"}, "feedback": "So."},
            "start_run": {"definition": TEAM, "input": 7, "metadata": {"a": 1}, "budget": {"seconds": 60}},
            "fork_run": {"at": 2},
            "change_schedule": {"cron": "0 1 29 2 *", "paused": True},
            "retry_run": {"latest": True},
            "create_batch": {"action": "retry", "filter": {"q": new, "metadata": {"a": 1}}, "per_second": 5},
            "create_schedule": {"name": new, "target": "quick", "cron": "0 0 29 2 *", "timezone": "Europe/Paris"},
            "take_snapshot": {"label": "Now"},
            "send_message": {"content": "Hurry.", "priority": 5},
            "send_signal": {"name": "psp.settled", "key": new, "data": {"amount": 7}},
            "create_webhook": {"url": self._receiver, "types": ["run.cancelled"]},
        }.get(name)

    def _name(self):
        return f"sample-{next(self._numbers)}"

    def _run(self, target, **more):
        started = self._send("POST", "runs", {"target": target, "input": "Hello.", **more})
        return self._send("GET", f"runs/{started['id']}?wait=30")

    def _upload(self, collection):
        archive = self._body("upload_plugin")
        return self._request(
            "POST", collection, data=archive.encoded(), headers={"Content-Type": archive.MEDIA_TYPE}
        ).json()["id"]

    def _export(self, path):
        return Lines([json.loads(line) for line in self._request("GET", path).content.splitlines()])

    def _items(self, path):
        return self._send("GET", path)["items"]

    def _send(self, method, path, body=None):
        response = self._request(method, path, json=body)
        return response.json() if response.content else None

    def _request(self, method, path, **options):
        response = self._http.request(method, f"{self._url}/v1/{path}", timeout=60, **options)
        assert response.ok, f"A sample could not be made. {method} {path}: {response.text}"
        return response
