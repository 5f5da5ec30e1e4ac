"""PgBouncer in transaction mode, with five connections, and quick to drop those that are idle."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

from roundel_stack import unpack_debian_package
from roundel_stack.account import postgres_account
from roundel_stack.ports import free_port
from tests.support.waiting import until

CONFIG = """
[databases]
* = host={socket} user=roundel
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 5
client_idle_timeout = 1
server_idle_timeout = 1
"""


@contextmanager
def pgbouncer(url, folder):
    """Gives the URL of the same database through it."""
    parts, port, environment = urlsplit(url), free_port(), dict(os.environ)
    if not (program := shutil.which("pgbouncer")):
        root = unpack_debian_package("pgbouncer", "libevent-2.1-7", "libc-ares2")
        program = root / "usr/sbin/pgbouncer"
        environment["LD_LIBRARY_PATH"] = ":".join(map(str, root.glob("usr/lib/*-linux-gnu")))
    (folder / "pgbouncer.ini").write_text(CONFIG.format(socket=parse_qs(parts.query)["host"][0], port=port))
    account = postgres_account()  # It refuses to run as root, as Postgres does.
    command = [*account.prefix, program, "--quiet", folder / "pgbouncer.ini"]

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, env=environment, **account.options) as process:
        try:
            until(listening)
            yield f"postgresql://roundel@127.0.0.1:{port}{parts.path}?sslmode=disable"
        finally:
            process.kill()
