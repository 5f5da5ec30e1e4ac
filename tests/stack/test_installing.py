import hashlib
import io
import shutil
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from roundel_stack import (
    StackError,
    find_nats,
    find_postgres,
    nats_program,
    postgres_programs,
    unpack_debian_package,
)
from roundel_stack.cache import cached
from roundel_stack.errors import no_progress
from roundel_stack.nats_program import obtain_nats
from roundel_stack.nats_release import VERSION, release_name


@pytest.fixture
def path(tmp_path, cache, monkeypatch):
    """The only folder on PATH, on a machine with no servers and no apt."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(nats_program, "SYSTEM_FOLDERS", ())
    monkeypatch.setattr(postgres_programs, "SYSTEM_FOLDERS", ())
    (tmp_path / "bin").mkdir()
    return tmp_path / "bin"


@pytest.fixture
def release(tmp_path, monkeypatch):
    """A release of nats-server on a loopback web server: the server's URL and the release's folder."""
    folder = tmp_path / "releases" / VERSION
    folder.mkdir(parents=True)
    archive = folder / f"{release_name()}.tar.gz"
    program = script(f"nats-server: {VERSION}").encode()
    with tarfile.open(archive, "w:gz") as tar:
        member = tarfile.TarInfo(f"{release_name()}/nats-server")
        member.size = len(program)
        tar.addfile(member, io.BytesIO(program))
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    (folder / "SHA256SUMS").write_text(f"{'0' * 64}  another.zip\n{digest}  {archive.name}\n")

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder.parent)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}", folder
        server.shutdown()


def script(output):
    return f"#!/bin/sh\necho '{output}'\n"


def put_program(path, output):
    path.write_text(script(output))
    path.chmod(0o755)


@pytest.mark.parametrize(("version", "usable"), [("2.8.4", False), ("2.9.0", True), ("2.10.1", True)])
def test_nats_must_be_new_enough(path, version, usable):
    put_program(path / "nats-server", f"nats-server: v{version}")
    assert find_nats() == (path / "nats-server" if usable else None)


@pytest.mark.parametrize(
    ("version", "pgvector", "wanted", "usable"),
    [
        ("15.4", True, None, True),
        ("15.4", False, None, False),
        ("14.9", True, None, False),
        ("17beta1", True, 17, True),
        ("17.2", True, 16, False),
    ],
)
def test_postgres_must_have_pgvector_and_the_right_version(path, version, pgvector, wanted, usable):
    for program in ("postgres", "initdb", "pg_config"):
        put_program(path / program, f"PostgreSQL {version}\n{path}")
    if pgvector:
        (path / "extension").mkdir()
        (path / "extension/vector.control").touch()
    assert find_postgres(wanted) == (path if usable else None)


def test_finding_installs_nothing(path, cache):
    assert (find_postgres(), find_nats(), cache.exists()) == (None, None, False)


def test_without_apt_nats_comes_from_its_release_and_is_found_thereafter(path, release):
    url, _ = release
    said = []
    assert obtain_nats(said.append, url) == obtain_nats(said.append, url) == find_nats()
    assert said == ["Installing nats-server …"]


@pytest.mark.parametrize(
    ("file", "content", "complaint"),
    [
        (f"{release_name()}.tar.gz", b"tampered", "its SHA-256 is"),
        ("SHA256SUMS", b"", "no checksum"),
        ("SHA256SUMS", None, "HTTP 404"),
    ],
)
def test_a_release_that_cannot_be_verified_is_not_installed(path, release, file, content, complaint):
    url, folder = release
    (folder / file).unlink()
    if content is not None:
        (folder / file).write_bytes(content)
    with pytest.raises(StackError, match=f"(?s)ROUNDEL_NATS_URL.*no apt.*{complaint}"):
        obtain_nats(no_progress, url)
    assert find_nats() is None


@pytest.mark.skipif(not shutil.which("apt-get"), reason="needs apt")
def test_a_package_that_apt_cannot_find_is_named(cache, tmp_path, monkeypatch):
    (tmp_path / "apt.conf").write_text(f'Dir::Etc "{tmp_path}";')  # no sources, so no network
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    with pytest.raises(StackError, match="could not download pgbouncer"):
        unpack_debian_package("pgbouncer")


def test_of_several_at_once_one_installs_and_all_see_the_whole(cache):
    drafts = []
    together = threading.Barrier(4, timeout=10)

    def fill(draft):
        drafts.append(draft)
        for number in range(100):
            (draft / str(number)).touch()

    def count_files(_):
        together.wait()
        return len(list(cached("entry", fill).iterdir()))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count_files, range(4))) == [100] * 4
    assert len(drafts) == 1


def test_a_failed_installation_leaves_nothing_and_can_be_repeated(cache):
    def fail(draft):
        (draft / "half").touch()
        raise StackError("cut off")

    with pytest.raises(StackError, match="cut off"):
        cached("entry", fail)
    assert not any(path.is_dir() for path in cache.iterdir())
    assert list(cached("entry", lambda draft: None).iterdir()) == []
