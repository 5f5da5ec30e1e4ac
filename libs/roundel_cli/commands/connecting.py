"""The client that the commands use. A person is waiting, so it gives up soon."""

from roundel import Client


def connect() -> Client:
    return Client(retry_seconds=3)
