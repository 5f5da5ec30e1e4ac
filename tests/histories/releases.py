"""What each release left behind."""

import gzip
import json
from pathlib import Path

RELEASES = Path(__file__).with_name("releases")
VERSIONS = sorted(folder.name for folder in RELEASES.glob("*.*.*"))


def saved(version, name):
    return json.loads(gzip.decompress((RELEASES / version / f"{name}.json.gz").read_bytes()))


def dump_of(version):
    return gzip.decompress((RELEASES / version / "database.sql.gz").read_bytes())


def files_of(folder):
    files = [file for file in sorted(folder.rglob("*.*")) if file.suffix != ".pyc"]
    return {str(file.relative_to(folder)): file.read_text() for file in files}
