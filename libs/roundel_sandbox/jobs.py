"""The sandbox's types: a job, its limits and its result."""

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
    """The most processes and threads, counted together."""
    disk_bytes: int = 256 * MIB
    """The size of /tmp and of /dev/shm, and of any one file. A writable bind has no bound on its total."""
    output_bytes: int = MIB
    """How much is kept of each stream: its start and its end."""
    flood_bytes: int = 64 * MIB
    """A job that prints more is stopped."""
    result_bytes: int = 32 * MIB
    """The most bytes kept of all the files in `$OUT` together."""
    result_files: int = 1000


@dataclass(frozen=True)
class Bind:
    """A file, folder or socket of the host's that the job sees."""

    source: Path
    target: str
    writable: bool = False
    hidden: Sequence[Path] = ()
    """Paths to hide, relative to `source`. They must pass through no link."""


@dataclass(frozen=True)
class SandboxJob:
    """A command to run.

    Besides its binds, it sees the system's programs, this Python, an empty /tmp and an empty `$OUT`.
    """

    command: Sequence[str]
    binds: Sequence[Bind] = ()
    folder: str = "/tmp"
    """The working directory."""
    stdin: bytes = b""
    environment: Mapping[str, str] = field(default_factory=dict)
    """Variables to add to a fixed few. None is inherited."""
    network: bool = False
    """True to share the host's network, including loopback."""
    private: Sequence[Path] = ()
    """Folders to hide even if they lie among the system's, as a project in /usr/local does."""
    limits: SandboxLimits = SandboxLimits()


@dataclass(frozen=True)
class SandboxResult:
    exit_code: int | None
    """The command's exit code: 128 + N if signal N ended it, and None if the job was stopped."""
    stdout: bytes = b""
    stderr: bytes = b""
    stopped: StopReason | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)
    """The regular files that the job left in `$OUT`, by relative path. A stopped job has none."""
    left_out: Sequence[str] = ()
    """The other entries of `$OUT`: links, and what was unreadable or beyond the limits."""


def never() -> bool:
    return False
