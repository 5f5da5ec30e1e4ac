"""The servers of `mcp_server.py`, from the side of a test."""

import json
import socket
import subprocess
import sys
from pathlib import Path

from roundel_stack.ports import free_port
from tests.support.waiting import until

PROGRAM = str(Path(__file__).with_name("mcp_server.py"))
TOKEN = "the-servers-token"


class Peer:
    def __init__(self, folder):
        self.folder = folder

    def entry(self, **keys):
        return {"command": sys.executable, "args": [PROGRAM, str(self.folder)], "effects": {"look": "read"}, **keys}

    def noted(self, what, **fields):
        file = self.folder / "mcp.jsonl"
        notes = map(json.loads, file.read_text().splitlines() if file.exists() else [])
        return [note for note in notes if note.items() >= {"what": what, **fields}.items()]

    def open_gate(self, name):
        (self.folder / f"gate-{name}").touch()


class HttpPeer(Peer):
    def __init__(self, folder, *options):
        super().__init__(folder)
        self.port, self.options = free_port(), options

    def entry(self, **keys):
        url, headers = f"http://127.0.0.1:{self.port}/mcp", {"Authorization": "Bearer ${SERVER_TOKEN}"}
        return {"url": url, "headers": headers, "effects": {"look": "read"}, **keys}

    def start(self):
        self.popen = subprocess.Popen([sys.executable, PROGRAM, str(self.folder), str(self.port), *self.options])
        until(self._listens)
        return self

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True
