"""The client that the commands use. It retries only briefly, since a person is waiting."""

from roundel import Client


def connect() -> Client:
    return Client(retry_seconds=3)
