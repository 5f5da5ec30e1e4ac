"""Loopback ports."""

import random
import socket

from roundel_stack.errors import StackError

HOST = "127.0.0.1"
# Below the range that systems lend to outgoing connections, one of which could take
# a server's port while it restarts.
_PORTS = range(20_000, 32_000)


def is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def free_port() -> int:
    # The system's randomness, because test processes that share a seed would all choose alike.
    for port in random.SystemRandom().sample(_PORTS, 100):
        if is_free(port):
            return port
    raise StackError(f"Found no free port on {HOST}. Check that the loopback interface is up.")
