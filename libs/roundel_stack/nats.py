"""A private NATS with JetStream, on loopback and behind a generated password."""

import re
import secrets
import shutil
import socket
from pathlib import Path

from roundel_stack.daemon import Daemon, tag_of
from roundel_stack.errors import OnProgress, StackError, as_stack_error, no_progress
from roundel_stack.files import make_private, write_private
from roundel_stack.nats_program import obtain_nats
from roundel_stack.ports import HOST, free_port, is_free

_PORT_ATTEMPTS = 3
_CONFIG = """\
# Written anew at every start.
listen: "{host}:{port}"
authorization {{ user: roundel, password: "{password}" }}
jetstream {{ store_dir: "store" }}
{extra}
"""


class Nats:
    """The NATS that lives in `folder`. It has one owner at a time, which `Stack` sees to.

    `extra_config` is appended to the server's configuration: a `cluster` block, for instance.
    """

    def __init__(self, folder: Path, *, extra_config: str = "", on_progress: OnProgress = no_progress) -> None:
        self.folder = folder.resolve()
        self._extra_config = extra_config
        self._on_progress = on_progress
        self._tag = tag_of(self.folder)
        self._daemon = Daemon("NATS", self.folder, f"/nats-server --name={self._tag} ")

    @property
    def url(self) -> str:
        """The address, with its password. It changes only if a start finds the port taken."""
        if saved := self._saved():
            return _url(*saved)
        raise StackError(f"The NATS in {self.folder} has no address yet. Start it first.")

    @property
    def pid(self) -> int | None:
        """The server, while it runs."""
        return self._daemon.pid

    def start(self) -> None:
        """Return once the server accepts connections."""
        if self.pid is not None:
            return
        with as_stack_error(f"start NATS in {self.folder}"):
            self._daemon.stop()  # what a killed owner left running
            make_private(self.folder)
            program = obtain_nats(self._on_progress)
            password, port = self._saved() or (secrets.token_hex(24), free_port())
            for attempt in range(1, _PORT_ATTEMPTS + 1):
                port = port if is_free(port) else free_port()
                try:
                    self._launch(program, password, port)
                    return
                except StackError:
                    # Someone may have taken the port between our look and the server's bind.
                    if is_free(port) or attempt == _PORT_ATTEMPTS:
                        raise

    def stop(self) -> None:
        self._daemon.stop()

    def kill(self) -> None:
        """A crash: the server gets no chance to flush."""
        self._daemon.kill()

    def wipe(self) -> None:
        """Delete every stream and consumer. The address stays."""
        if self.pid is not None:
            raise StackError(f"The NATS in {self.folder} is running. Stop it before wiping it.")
        self._daemon.kill()  # an orphan would go on writing
        if (self.folder / "store").exists():
            shutil.rmtree(self.folder / "store")

    def _launch(self, program: Path, password: str, port: int) -> None:
        config = _CONFIG.format(host=HOST, port=port, password=password, extra=self._extra_config)
        write_private(self.folder / "nats.conf", config)
        write_private(self.folder / "url", _url(password, port))
        self._daemon.start([program, f"--name={self._tag}", "--config=nats.conf"], lambda: self._is_ready(port))

    def _is_ready(self, port: int) -> bool:
        """Whether our server, and not another, answers. It listens only once JetStream is up."""
        try:
            with socket.create_connection((HOST, port), timeout=1) as client, client.makefile("rb") as lines:
                return self._tag.encode() in lines.readline(65_536)
        except OSError:
            return False

    def _saved(self) -> tuple[str, int] | None:
        path = self.folder / "url"
        text = path.read_text(errors="replace") if path.exists() else ""
        saved = re.fullmatch(r"nats://roundel:(\w+)@[\d.]+:(\d+)", text.strip())
        return (saved[1], int(saved[2])) if saved and 0 < int(saved[2]) < 2**16 else None


def _url(password: str, port: int) -> str:
    return f"nats://roundel:{password}@{HOST}:{port}"
