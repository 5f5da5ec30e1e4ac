"""Chroma Cloud's quotas on results and writes, in front of a real server."""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import httpx2

QUOTA = 300


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        asked = json.loads(body or "{}")
        if max(asked.get("n_results") or 0, len(asked.get("ids") or ())) > QUOTA:
            status, content = 422, b'{"error": "ChromaError", "message": "Quota exceeded"}'
        else:
            headers = {"Content-Type": "application/json"}
            answer = self.server.client.request(self.command, self.path, content=body, headers=headers)
            status, content = answer.status_code, answer.content
        self.send_response(status)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_DELETE = do_POST  # noqa: N815

    def log_message(self, *arguments):
        pass


@contextmanager
def cloud_before(url):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server, httpx2.Client(base_url=url) as server.client:
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
