"""A model's server on loopback, in any of the three wire formats. It refuses what the real one would."""

import itertools
import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.fake_anthropic import Messages
from tests.support.fake_chat import ChatCompletions
from tests.support.fake_exchange import Raw, Refuses, Says, Speech, demand
from tests.support.fake_responses import Responses

__all__ = ["FORMATS", "KEY_VARIABLE", "FakeModel", "Raw", "Refuses", "Says"]

FORMATS = {"openai": Responses, "openai-compatible": ChatCompletions, "anthropic": Messages}
KEY_VARIABLE = "FAKE_MODEL_KEY"


class FakeModel(ThreadingHTTPServer):
    """`answer` takes a `Request`, in the handler's thread, and gives `Says`, `Refuses` or `Raw`."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, format, answer, key=None, window=None, model="fake"):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.format, self.answer, self.key, self.window, self.model = format, answer, key, window, model
        self.wire = FORMATS[format]()
        self.url = f"http://127.0.0.1:{self.server_port}{self.wire.BASE}"
        self.requests = []
        """The requests that reached `answer`."""
        self.refused = []
        """Why the fake itself refused each of the others."""
        self.headers = []
        """The headers of accepted and refused requests."""
        self.connections, self.numbers = set(), itertools.count(1)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def config(self, **more):
        """The model's entry in `roundel.yaml`. If it has a key, put that in `KEY_VARIABLE`."""
        key = {"api_key_env": KEY_VARIABLE} if self.key else {}
        return {"provider": self.format, "base_url": self.url, "model": self.model, **key, **more}

    @property
    def billed(self):
        """The input and output tokens of each accepted call, so far."""
        return [request.billed for request in self.requests if request.billed]

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        try:
            with suppress(ConnectionError):
                super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def do_POST(self):
        server, length = self.server, int(self.headers["Content-Length"])
        if len(content := self.rfile.read(length)) < length:
            raise ConnectionAbortedError
        server.headers.append({name.lower(): value for name, value in self.headers.items()})
        try:
            request = self._admit(json.loads(content))
        except Refuses as refusal:
            server.refused.append(refusal.message)
            return self._refuse(refusal)
        server.requests.append(request)
        answer = server.answer(request)
        if isinstance(answer, Refuses):
            return self._refuse(answer)
        if isinstance(answer, Raw):
            return self._send(answer, source=answer.chunks)
        speech = Speech(answer, request, f"{server.server_port}_{next(server.numbers)}")
        return self._send(Raw(server.wire.stream(speech)), source=answer.text)

    def _admit(self, body):
        server = self.server
        demand(self.path == server.wire.BASE + server.wire.PATH, f"Invalid URL (POST {self.path})", 404)
        key = self.headers.get("X-Api-Key") or self.headers.get("Authorization", "").removeprefix("Bearer ")
        demand(server.key in (None, key), f"Incorrect API key provided: {key}", 401)
        demand(body.get("model") == server.model, f"The model {body.get('model')} does not exist.", 404)
        demand(body.get("stream") is True, "This fake only streams.")
        try:
            request = server.wire.read(body, self.headers)
        except (KeyError, TypeError) as error:
            raise Refuses(400, message=f"A field is missing, or of the wrong type: {error!r}") from None
        if server.window and request.tokens > server.window:
            raise server.wire.too_long(request.tokens, server.window)
        return request

    def _refuse(self, refusal):
        wait = {} if refusal.retry_after is None else {"Retry-After": refusal.retry_after}
        content = json.dumps(self.server.wire.error(refusal)).encode()
        self._send(Raw([content], refusal.status, "application/json"), {**wait, **refusal.headers})

    def _send(self, raw, headers=None, source=None):
        try:
            self.send_response(raw.status)
            for header in {"Content-Type": raw.content_type, "Transfer-Encoding": "chunked", **(headers or {})}.items():
                self.send_header(*header)
            self.end_headers()
            for chunk in raw.chunks:
                if not isinstance(chunk, bytes):
                    name = f"event: {chunk['type']}\n" if "type" in chunk else ""
                    chunk = f"{name}data: {json.dumps(chunk)}\n\n".encode()
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")
        finally:
            if hasattr(source, "close"):
                source.close()

    def log_message(self, *arguments):
        pass
