"""OpenAI's `/embeddings` on loopback, over any function from a text to a vector."""

import json
import re
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from pydantic_core import to_json


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.last = {**asked, "path": self.path, "authorization": self.headers["Authorization"]}
        if self.server.refusals:
            status, body = self.server.refusals.pop(0)
        else:
            data = [{"index": nth, "embedding": self.server.embed(text)} for nth, text in enumerate(asked["input"])]
            status, body = 200, {"data": data[::-1]}
        content = to_json(body)
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@contextmanager
def fake_embeddings(embed):
    """A server whose `config` is an embedder. Its `refusals`, each a status and a body, are given first."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.embed, server.refusals = embed, []
        url = f"http://127.0.0.1:{server.server_port}/v1"
        server.config = {"provider": "openai-compatible", "model": "fake", "base_url": url}
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def by_words(text):
    """Near for texts that share words. A car and an automobile are the same."""
    vector = [0.01] + [0.0] * 63
    for word in re.findall(r"\w+", text.lower().replace("automobile", "car")):
        vector[1 + zlib.crc32(word.encode()) % 63] += 1
    return vector
