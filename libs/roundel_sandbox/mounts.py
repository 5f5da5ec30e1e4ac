"""A job's file system and environment, as arguments for bubblewrap. Whatever is not mounted here is absent."""

import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from roundel_sandbox.jobs import Bind, SandboxJob

OUT = "/out"

_PROGRAMS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec")
_SYSTEM = (
    *(f"/usr/{name}" for name in (*_PROGRAMS, "include", "local", "share")),
    *(f"/{name}" for name in _PROGRAMS),
    *(f"/etc/{name}" for name in ("alternatives", "ld.so.cache", "localtime", "fonts", "mime.types")),
)
_NETWORK = ("resolv.conf", "hosts", "nsswitch.conf", "ssl/certs", "pki/tls/certs", "pki/ca-trust")
_MAX_ENTRIES = 200
"""The most entries of a folder that are mounted one by one. Each mount takes bubblewrap longer than the last."""


def environment(job: SandboxJob, home: str, out: str) -> Mapping[str, str]:
    path = f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin"
    usual = {"PATH": path, "HOME": home, "TMPDIR": home, "OUT": out, "USER": "sandbox", "LANG": "C.UTF-8"}
    # Numerical libraries would start a thread for each of the host's cores, and so pass the limit on processes.
    return {**usual, "OMP_NUM_THREADS": "1", **job.environment}


def arguments(job: SandboxJob) -> Iterator[str]:
    yield from ("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL")
    yield from ("--uid", "65534", "--gid", "65534", "--die-with-parent", "--new-session")
    if os.uname().nodename != "sandbox":  # Podman's seccomp profile forbids only this, so such a container is named so.
        yield from ("--hostname", "sandbox")
    yield from ("--proc", "/proc", "--dev", "/dev")
    limits = job.limits
    for folder, size in (("/tmp", limits.disk_bytes), ("/dev/shm", limits.disk_bytes), (OUT, limits.result_bytes)):
        yield from ("--size", str(size), "--tmpfs", folder)
    # Folders that exist to hold mounts are sealed last. So is /proc: its owner, if we are root, may write /proc/sys.
    sealed = ["/proc", "/dev", "/"]
    yield from _system(job, sealed)
    yield from _python()
    if job.network:
        yield "--share-net"
        for name in _NETWORK:
            yield from ("--ro-bind-try", f"/etc/{name}", f"/etc/{name}")
    for bind in job.binds:
        yield from _bound(bind, sealed)
    for folder in sealed:
        yield from ("--remount-ro", folder)
    for name, value in environment(job, "/tmp", OUT).items():
        yield from ("--setenv", name, value)
    yield from ("--chdir", job.folder)


def _system(job: SandboxJob, sealed: list[str]) -> Iterator[str]:
    private = {path.resolve() for path in (Path(os.path.expanduser("~")), *job.private)}  # noqa: PTH111, never raises
    for place in map(Path, _SYSTEM):
        if place.is_symlink() and place.is_dir():
            yield from ("--symlink", str(place.readlink()), str(place))
        elif place.exists():
            inside = [path.relative_to(place) for path in private if place in path.parents]
            yield from ("--ro-bind", str(place), str(place))
            yield from _covered(Bind(place, str(place)), inside, sealed)


def _python() -> Iterator[str]:
    """Mount this Python. Only parts of each prefix are shown, since an environment's folder may hold other files."""
    prefixes = {Path(prefix) for prefix in (sys.base_prefix, sys.prefix)}
    for prefix in sorted({*prefixes, *(prefix.resolve() for prefix in prefixes)} - {Path("/usr"), Path("/")}):
        for name in ("bin", "lib", "lib64", "pyvenv.cfg"):
            yield from ("--ro-bind-try", str(prefix / name), str(prefix / name))


def _bound(bind: Bind, sealed: list[str]) -> Iterator[str]:
    hidden = list(bind.hidden)
    entries = sorted(bind.source.iterdir()) if hidden and not bind.writable else None
    if entries is None or len(entries) > _MAX_ENTRIES:
        yield from ("--bind" if bind.writable else "--ro-bind", str(bind.source), bind.target)
    else:
        # A cover falls off when the host replaces the file under it, as editors do. What is left out stays out.
        yield from ("--tmpfs", bind.target)
        sealed.append(bind.target)
        left_out = {path.name for path in hidden if len(path.parts) == 1}
        for entry in (entry for entry in entries if entry.name not in left_out):
            kind, source = ("--symlink", entry.readlink()) if entry.is_symlink() else ("--ro-bind-try", entry)
            yield from (kind, str(source), f"{bind.target}/{entry.name}")
        hidden = [path for path in hidden if path.parts[0] not in left_out]
    yield from _covered(bind, hidden, sealed)


def _covered(bind: Bind, hidden: list[Path], sealed: list[str]) -> Iterator[str]:
    known = set(hidden)
    for path in sorted(path for path in known if known.isdisjoint(path.parents)):
        source, target = bind.source / path, f"{bind.target}/{path}"
        if source.is_symlink() or not source.exists():
            continue  # A link shows nothing by itself: what it leads to is seen, or not, on its own account.
        if source.is_dir():
            yield from ("--tmpfs", target)
            sealed.append(target)
        else:
            yield from ("--ro-bind", "/dev/null", target)  # Binds allow no devices, so it cannot even be opened.
