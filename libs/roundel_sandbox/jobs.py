"""What is asked of the sandbox, and what comes back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

MIB = 1024 * 1024

StopReason: TypeAlias = Literal["cancelled", "time", "memory", "processes", "output"]
Cancelled: TypeAlias = Callable[[], bool]


class NoSandbox(Exception):
    """Nothing can be confined on this machine. The message says why, and what to do."""


class JobNotStarted(Exception):
    """This job's sandbox could not be set up, so its command never ran."""


@dataclass(frozen=True)
class SandboxLimits:
    seconds: float = 60
    memory_bytes: int = 1024 * MIB
    """No process can allocate more, and the job is stopped if together they hold more."""
    processes: int = 128
    """Threads count too."""
    disk_bytes: int = 256 * MIB
    """The size of /tmp and of /dev/shm, and of any one file. A writable bind has no bound on its total."""
    output_bytes: int = MIB
    """How much is kept of each stream: its start and its end."""
    flood_bytes: int = 64 * MIB
    """A job that prints more is stopped."""
    result_bytes: int = 32 * MIB
    """Of all the files in `$OUT`."""
    result_files: int = 1000


@dataclass(frozen=True)
class Bind:
    """A file, folder or socket of the host's that the job sees."""

    source: Path
    target: str
    writable: bool = False
    hidden: Sequence[Path] = ()
    """What is in `source` and must not be seen, by paths from it that pass through no link."""


@dataclass(frozen=True)
class SandboxJob:
    """Besides its binds, it sees the system's programs and this Python, an empty /tmp, and an empty `$OUT`."""

    command: Sequence[str]
    binds: Sequence[Bind] = ()
    folder: str = "/tmp"
    """Where it starts."""
    stdin: bytes = b""
    environment: Mapping[str, str] = field(default_factory=dict)
    """Added to a fixed few. Nothing is inherited."""
    network: bool = False
    """If true, it shares the host's network, loopback included."""
    private: Sequence[Path] = ()
    """Folders to hide even if they lie among the system's, as a project in /usr/local does."""
    limits: SandboxLimits = SandboxLimits()


@dataclass(frozen=True)
class SandboxResult:
    exit_code: int | None
    """None if it was stopped. 128 + N if signal N ended it."""
    stdout: bytes = b""
    stderr: bytes = b""
    stopped: StopReason | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)
    """The regular files that it left in `$OUT`, by their paths from there. None are kept if it was stopped."""
    left_out: Sequence[str] = ()
    """What else was in `$OUT`: links, and what was unreadable or beyond the limits."""


def never() -> bool:
    return False
