"""Where Postgres comes from: this machine, else conda-forge."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from roundel_stack.cache import cache_folder
from roundel_stack.commands import try_run
from roundel_stack.conda import install_conda_packages
from roundel_stack.errors import OnProgress, StackError

OLDEST = 15
# Packagers keep the server's programs off PATH, so that versions can live side by side.
SYSTEM_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
)


def find_postgres(major: int | None = None) -> Path | None:
    """The program folder of a Postgres with pgvector on this machine: version `major`, or any from 15."""
    return next((folder for folder in _candidates() if _is_usable(folder, major)), None)


def obtain_postgres(major: int | None, on_progress: OnProgress) -> Path:
    if found := find_postgres(major):
        return found
    wanted = f"Postgres {major}" if major else "Postgres"
    name = f"postgres-{major}" if major else "postgres"
    spec = f"postgresql={major}" if major else f"postgresql>={OLDEST}"
    remedy = f"Install {wanted} with pgvector yourself, or set ROUNDEL_DATABASE_URL to a server of your own."

    on_progress(f"Installing {wanted} …")
    failure = f"Could not install {wanted} from conda-forge. {remedy}"
    home = install_conda_packages(name, spec, "pgvector", failure=failure)
    if not _is_usable(home / "bin", major):
        raise StackError(f"The Postgres in {home} does not run. Delete that folder to install it again.")
    return home / "bin"


def _candidates() -> Iterator[Path]:
    for folder in filter(None, os.get_exec_path()):
        yield Path(os.path.realpath(Path(folder, "postgres"))).parent
    for pattern in SYSTEM_FOLDERS:
        yield from sorted(Path("/").glob(pattern), reverse=True)
    yield from sorted(cache_folder().glob("postgres*/bin"))


def _is_usable(folder: Path, major: int | None) -> bool:
    if not all(os.access(folder / program, os.X_OK) for program in ("postgres", "initdb", "pg_config")):
        return False
    answer = try_run([folder / "pg_config", "--version", "--sharedir"]) or ""
    described = re.fullmatch(r"PostgreSQL (\d+).*\n(.+)\n", answer)
    if not described or not Path(described[2], "extension/vector.control").exists():
        return False
    return int(described[1]) == major if major else int(described[1]) >= OLDEST
