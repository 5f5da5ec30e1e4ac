"""The parser's child process. It parses one file from standard input, within limits, and prints the result as JSON."""

import gc
import json
import resource
import sys
from contextlib import suppress
from dataclasses import asdict

from roundel_memory.parsers.chunks import CHUNK_CHARS, UnparsableFile
from roundel_memory.parsers.formats import parse

MAX_CHARS = 100_000_000


def main(form: str, seconds: str, memory: str, chunk_chars: str) -> None:
    """Parse under resource limits. The CPU limit ends this process even if its parent is gone."""
    for kind, limit in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_CPU, seconds), (resource.RLIMIT_DATA, memory)):
        with suppress(ValueError, OSError):  # A lower limit is in force, or this system has no such limit.
            resource.setrlimit(kind, (int(limit), int(limit)))
    gc.set_threshold(200_000)  # A table is millions of objects, which all live until the end.
    CHUNK_CHARS.set(int(chunk_chars))
    try:
        read = parse(form, sys.stdin.buffer.read())
        if sum(len(chunk.text) for chunk in read.chunks) > MAX_CHARS:
            raise UnparsableFile(f"It holds more than {MAX_CHARS:,} characters. Split it.")
        outcome = asdict(read)
    except UnparsableFile as error:
        outcome = {"unreadable": str(error)}
    json.dump(outcome, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
