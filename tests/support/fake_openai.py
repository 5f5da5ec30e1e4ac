"""A Chat Completions server on loopback. It refuses what a real one would, and streams what it is told to."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def says(text):
    usage = {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}}
    return [*(delta(content=character) for character in text), delta("stop"), usage]


def fragment(arguments=None, name=None, **fields):
    return delta(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


def calls(name, **arguments):
    text = json.dumps(arguments)
    return [fragment(text[:3], name, index=0, id="c1"), fragment(text[3:], index=0), delta("tool_calls")]


class FakeOpenAI(ThreadingHTTPServer):
    """`answer` takes a request's body, and gives chunks or (status, message)."""

    daemon_threads = True

    def __init__(self, answer, key=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.key, self.requests, self.keys_seen = answer, key, [], []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        key = self.headers["Authorization"].removeprefix("Bearer ")
        self.server.requests.append(body)
        self.server.keys_seen.append(key)
        if self.server.key and key != self.server.key:
            answer = 401, f"Incorrect API key provided: {key}"
        else:
            answer = _refusal(body["messages"]) or self.server.answer(body)
        refused = isinstance(answer, tuple)
        self.send_response(answer[0] if refused else 200)
        self.send_header("Content-Type", "application/json" if refused else "text/event-stream")
        self.end_headers()
        if refused:
            self.wfile.write(json.dumps({"error": {"message": answer[1]}}).encode())
            return
        for chunk in answer:
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *arguments):
        pass


def _refusal(messages):
    unanswered = set()
    for message in [*messages, {"role": "end"}]:
        if message["role"] == "tool" and message["tool_call_id"] in unanswered:
            unanswered.remove(message["tool_call_id"])
        elif message["role"] == "tool" or unanswered:
            return 400, "Each tool call must be followed by exactly one tool message."
        for each in message.get("tool_calls", ()):
            unanswered.add(each["id"])
            try:
                json.loads(each["function"]["arguments"])
            except ValueError:
                return 500, "Failed to parse tool call arguments as JSON."
    return None
