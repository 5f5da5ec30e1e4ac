"""The stack's error, and its callback for progress messages."""

import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager

OnProgress = Callable[[str], None]


class StackError(Exception):
    """A server could not be found, installed, started or stopped. The message says why, and what to do."""


def no_progress(_: str) -> None:
    pass


def tail(output: str) -> str:
    """The end of a program's output, indented to stand under a message."""
    return textwrap.indent("\n".join(output.strip().splitlines()[-15:]) or "(no output)", "    ")


@contextmanager
def as_stack_error(what: str) -> Iterator[None]:
    """Turn the system's refusals (a read-only folder, a full disk) into a StackError."""
    try:
        yield
    except OSError as error:
        raise StackError(
            f"Could not {what}: {error}. Check that the folder is yours and that its disk has room."
        ) from error
