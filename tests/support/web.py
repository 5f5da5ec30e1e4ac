"""A web server on loopback that answers as it is told to, and notes what it was asked."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit


class Asked(NamedTuple):
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes


def page(body=b"", status=200, **headers):
    """`body` is bytes, JSON, or a function that gives chunks."""
    if isinstance(body, dict | list):
        body, headers = json.dumps(body).encode(), {"content_type": "application/json"} | headers
    return status, {name.replace("_", "-"): value for name, value in headers.items()}, body


def redirect(url, status=302):
    return page(status=status, location=url)


class Site(ThreadingHTTPServer):
    """`pages` maps a path to a `page`, or to None for one that never answers."""

    daemon_threads = True

    def __init__(self, pages=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages, self.asked, self.closing = pages or {}, [], threading.Event()
        self.port = self.server_port
        self.place = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.place}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, given = urlsplit(self.path), {name.lower(): value for name, value in self.headers.items()}
        sent = self.rfile.read(int(given.get("content-length", 0)))
        self.server.asked.append(Asked(self.command, url.path, dict(parse_qsl(url.query)), given, sent))
        if (answer := self.server.pages.get(url.path, page(status=404))) is None:
            self.server.closing.wait()
            return
        status, headers, body = answer
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.writelines(body() if callable(body) else [body])

    def do_POST(self):
        self.do_GET()

    def log_message(self, *arguments):
        pass
