"""What each release left behind."""

import gzip
import json
import subprocess
from pathlib import Path

from tests.support.deployment import new_database, sql

RELEASES = Path(__file__).with_name("releases")
VERSIONS = sorted(folder.name for folder in RELEASES.glob("*.*.*"))


def saved(folder, name):
    """The folder is a version, or a folder inside one."""
    return json.loads(gzip.decompress((RELEASES / folder / f"{name}.json.gz").read_bytes()))


def restored(folder, postgres):
    """The URL of a new database that holds what was saved, as if it were being upgraded in place."""
    url, dump = new_database(postgres), gzip.decompress((RELEASES / folder / "database.sql.gz").read_bytes())
    subprocess.run([postgres.bin / "psql", "--quiet", url], input=dump, stdout=subprocess.DEVNULL, check=True)
    sql(url, "UPDATE roundel.epoch SET fingerprint = roundel.fingerprint()")  # Or it would count as a restore.
    return url


def dump_of(roundel, postgres):
    return subprocess.check_output([postgres.bin / "pg_dump", "--no-owner", roundel.database_url])


def write(folder, dump, **documents):
    folder.mkdir(parents=True)
    (folder / "database.sql.gz").write_bytes(gzip.compress(dump, mtime=0))
    for name, content in documents.items():
        (folder / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps(content, indent=1).encode(), mtime=0))


def files_of(folder):
    files = [file for file in sorted(folder.rglob("*.*")) if file.suffix != ".pyc"]
    return {str(file.relative_to(folder)): file.read_text() for file in files}
