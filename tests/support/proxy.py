"""A loopback proxy in front of Postgres's socket, which can lose an answer or drop every connection."""

import select
import socket
import threading
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit


class Proxy:
    def __init__(self, url):
        parts = urlsplit(url)
        self._target = f"{parse_qs(parts.query)['host'][0]}/.s.PGSQL.5432"
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._clients = []
        self.url = f"postgresql://roundel@127.0.0.1:{self._listener.getsockname()[1]}{parts.path}?sslmode=disable"
        self.cut_after = None
        """The next message that holds these bytes gets through, and its sender is cut off before the answer."""
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        for each in (self._listener, *self._clients):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self._clients.append(client)
                threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, client):
        with suppress(OSError, ValueError), client, socket.socket(socket.AF_UNIX) as server:
            server.connect(self._target)
            while True:
                for source in select.select([client, server], [], [])[0]:
                    if not (data := source.recv(1 << 20)):
                        return
                    (server if source is client else client).sendall(data)
                    if source is client and self.cut_after and self.cut_after in data:
                        self.cut_after = None
                        client.shutdown(socket.SHUT_RDWR)
                        server.recv(1)
                        return
