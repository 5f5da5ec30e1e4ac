"""A model on loopback that says what a test has told it to, and notes what it was asked."""

import json
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock, Thread
from typing import Self

from roundel_contracts.base import Json
from roundel_values.json_values import as_text, shorten


class ScriptedModel:
    """A model that follows a script. A request with no reply, and a reply that is never used, each fail the test."""

    def __init__(self) -> None:
        self.requests: list[dict[str, Json]] = []
        """This test's requests, as Chat Completions bodies."""
        self._script: list[tuple[str, dict[str, Json]]] = []
        self._unexpected: list[str] = []
        self._lock = Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self))
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def says(self, answer: Json, *, when: str = "") -> Self:
        """Add an answer: text, or a value to give as JSON. With `when`, only for a prompt that holds this text."""
        return self._add(when, {"content": as_text(answer)})

    def calls(self, tool: str, arguments: Mapping[str, Json] | None = None, *, when: str = "") -> Self:
        """Add a turn that calls a tool."""
        function = {"name": tool, "arguments": as_text(dict(arguments or {}))}
        return self._add(when, {"tool_calls": [{"index": 0, "type": "function", "function": function}]})

    def finish(self) -> list[str]:
        """Reset the script, and return its unused replies and unexpected requests."""
        with self._lock:
            unused = [f"The model was never asked for its reply {as_text(reply)}." for _, reply in self._script]
            problems = [*self._unexpected, *unused]
            self.requests, self._script, self._unexpected = [], [], []
        return problems

    def reply_to(self, request: dict[str, Json]) -> dict[str, Json] | None:
        texts = [as_text(message.get("content") or "") for message in request["messages"]]
        with self._lock:
            self.requests.append(request)
            for nth, (when, reply) in enumerate(self._script):
                if any(when in text for text in texts):
                    del self._script[nth]
                    for call in reply.get("tool_calls", ()):
                        call["id"] = f"call_{len(self.requests)}"
                    return reply
            self._unexpected.append(f"The model had no reply for a prompt that ends: {shorten(texts[-1], 200)}")
            return None

    def _add(self, when: str, reply: dict[str, Json]) -> Self:
        with self._lock:
            self._script.append((when, reply))
        return self

    def __enter__(self) -> Self:
        Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.shutdown()
        self._server.server_close()


def _handler(model: ScriptedModel) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            reply = model.reply_to(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            if reply is None:
                self._send(400, "application/json", json.dumps({"error": {"message": "The script has no reply."}}))
                return
            choice = {"index": 0, "delta": reply, "finish_reason": "stop" if "content" in reply else "tool_calls"}
            self._send(200, "text/event-stream", f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n")

        def log_message(self, format: str, *args: object) -> None:
            """Nothing is printed."""

        def _send(self, status: int, type: str, body: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", type)
            self.end_headers()
            self.wfile.write(body.encode())

    return Handler
