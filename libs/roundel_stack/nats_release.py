"""nats-server as the NATS project releases it."""

import hashlib
import io
import platform
import tarfile
from pathlib import Path

from roundel_stack.cache import cached
from roundel_stack.errors import StackError

RELEASES = "https://github.com/nats-io/nats-server/releases/download"
VERSION = "v2.11.17"
MAX_BYTES = 64 * 2**20  # several times the size of a release

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm7", "i686": "386"}


def release_name() -> str:
    machine = platform.machine()
    return f"nats-server-{VERSION}-{platform.system().lower()}-{_ARCHITECTURES.get(machine, machine)}"


def install_release(releases: str = RELEASES) -> Path:
    """Return the program, first downloading it into the cache and verifying it if need be."""
    return cached(release_name(), lambda draft: _install(f"{releases}/{VERSION}", draft)) / "nats-server"


def _install(release: str, target: Path) -> None:
    name = f"{release_name()}.tar.gz"
    sums = _download(f"{release}/SHA256SUMS").decode(errors="replace").splitlines()
    expected = next((line.split()[0] for line in sums if line.split()[1:] == [name]), None)
    if expected is None:
        raise StackError(f"The NATS project publishes no checksum for {name}.")
    archive = _download(f"{release}/{name}")
    actual = hashlib.sha256(archive).hexdigest()
    if actual != expected:
        raise StackError(f"{name} was discarded: its SHA-256 is {actual}, and should be {expected}.")
    program = target / "nats-server"
    program.write_bytes(_read_member(archive, f"{release_name()}/nats-server"))
    program.chmod(0o755)


def _download(url: str) -> bytes:
    import httpx2  # slow to import, and seldom needed

    body = bytearray()
    try:
        with httpx2.stream("GET", url, follow_redirects=True, timeout=30) as response:
            if not response.is_success:
                raise StackError(f"Could not download {url}: HTTP {response.status_code}.")
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > MAX_BYTES:
                    raise StackError(f"Could not download {url}: it is over {MAX_BYTES} bytes long.")
    except httpx2.HTTPError as error:
        raise StackError(f"Could not download {url}: {error}") from error
    return bytes(body)


def _read_member(archive: bytes, member: str) -> bytes:
    # Read rather than extracted, so that the archive has no say in where anything is written.
    try:
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            if file := tar.extractfile(member):
                return file.read()
    except (tarfile.TarError, KeyError, EOFError):
        pass
    raise StackError(f"The NATS release has no readable {member}.")
