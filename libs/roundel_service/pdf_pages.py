"""Counts the pages of PDFs. It runs as a child process, so that no file can crash or stall a service."""

import asyncio
import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress

from roundel_values.attachments import BadAttachment

_SECONDS = 20
_MEMORY_BYTES = 2 * 1024**3


async def count_pages(documents: Sequence[bytes]) -> list[int]:
    """Count each PDF's pages. An unreadable one counts as 1: it may be for a tool, and a provider refuses it itself."""
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe)
    try:
        async with asyncio.timeout(_SECONDS):
            output, _ = await child.communicate(pickle.dumps(list(documents)))
    except TimeoutError:
        raise BadAttachment(f"a PDF could not be opened within {_SECONDS} seconds") from None
    finally:
        if child.returncode is None:
            child.kill()
    if child.returncode:
        raise BadAttachment("a PDF is too damaged to be opened")
    return list(map(int, output.split()))


def _main() -> None:
    import resource

    import pypdfium2

    for kind, limit in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_CPU, _SECONDS),
        (resource.RLIMIT_DATA, _MEMORY_BYTES),
    ):
        with suppress(ValueError, OSError):  # A lower limit is in force, or this system has no such limit.
            resource.setrlimit(kind, (limit, limit))
    for document in pickle.load(sys.stdin.buffer):
        try:
            pages = len(pypdfium2.PdfDocument(document))
        except pypdfium2.PdfiumError:
            pages = 1
        sys.stdout.write(f"{max(pages, 1)}\n")


if __name__ == "__main__":
    _main()
