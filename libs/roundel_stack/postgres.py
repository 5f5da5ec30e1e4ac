"""A private Postgres, reached only through a socket in its own 0700 data folder."""

import re
from pathlib import Path
from secrets import token_hex

from roundel_stack.account import PostgresAccount, postgres_account
from roundel_stack.commands import Command, run
from roundel_stack.daemon import Daemon, server_environment, tag_of
from roundel_stack.errors import OnProgress, StackError, as_stack_error, no_progress
from roundel_stack.files import atomic_folder, make_private, write_private
from roundel_stack.postgres_programs import OLDEST, obtain_postgres
from roundel_stack.processes import list_processes
from roundel_stack.socket_path import make_link, remove_link, short_path

_PORT = 5432  # only names the socket
_SETTINGS = (
    "--listen_addresses=",
    f"--port={_PORT}",
    "--unix_socket_directories=.",  # relative to the data folder, so short however deep that is
    "--max_connections=200",
    "--fsync=on",
    "--shared_buffers=512MB",  # taken only as it is used; it holds the indexes of some 100,000 chunks
    "--timezone=UTC",
    "--restore_command=false",  # a recovery has no archive to read, and only begins a new WAL timeline
    "--hot_standby=off",  # so that the server is not ready before a recovery has ended
)


class Postgres:
    """The Postgres that lives in `folder`. It has one owner at a time, which `Stack` sees to."""

    def __init__(self, folder: Path, *, on_progress: OnProgress = no_progress) -> None:
        self.folder = folder.resolve()
        self._data = self.folder / "data"
        self._on_progress = on_progress
        self._bin: Path | None = None
        self._tag = tag_of(self.folder)
        # The postmaster has the tag as an argument, and its children put it in their titles.
        pattern = f"/postgres --cluster_name={self._tag} |^postgres: {self._tag}: "
        self._daemon = Daemon("Postgres", self.folder, pattern)

    @property
    def url(self) -> str:
        """A DSN for asyncpg and libpq alike. It depends on the folder alone."""
        return f"postgresql://roundel@/roundel?host={short_path(self._data)}&port={_PORT}"

    @property
    def bin(self) -> Path:
        """The folder of the programs, such as pg_dump, that match the data. Installs them if need be."""
        if self._bin is None:
            self._bin = obtain_postgres(self._major(), self._on_progress)
        return self._bin

    @property
    def pid(self) -> int | None:
        """The postmaster, while it runs."""
        return self._daemon.pid

    def start(self) -> None:
        """Return once the database `roundel` accepts connections."""
        if self.pid is not None:
            return
        with as_stack_error(f"start Postgres in {self.folder}"):
            self._daemon.stop()  # what a killed owner left running
            self._bin = None  # the data may have been replaced by another version's
            account = postgres_account()
            make_private(self.folder)
            account.admit(self.folder)
            account.require_access(self.folder, self.bin / "postgres")
            if not self._data.exists():
                self._create(account)
            account.take(self._data)
            self._recover_if_copied()
            self._clear_stale_locks()
            make_link(self._data)
            server: Command = [self.bin / "postgres", f"--cluster_name={self._tag}", "-D", self._data]
            self._daemon.start([*account.prefix, *server, *_SETTINGS], self._is_ready, **account.options)

    def stop(self) -> None:
        """A fast shutdown: clients are disconnected, and the next start needs no recovery."""
        self._daemon.stop()
        remove_link(self._data)

    def kill(self) -> None:
        """A crash: every process of the server is killed, and its files stay as they are."""
        self._daemon.kill()

    def _major(self) -> int | None:
        """The version that made the data, which no other can read."""
        if not self._data.exists():
            return None
        marker = self._data / "PG_VERSION"
        version = marker.read_text(errors="replace").strip() if marker.exists() else ""
        if not version.isdecimal() or int(version) < OLDEST:
            raise StackError(
                f"{self._data} is not the data of Postgres {OLDEST} or newer (its PG_VERSION is "
                f"{version or 'missing'}). Move it away to begin with an empty database."
            )
        return int(version)

    def _create(self, account: PostgresAccount) -> None:
        def run_program(program: str, *arguments: str | Path, input: str = "") -> None:
            run(
                [*account.prefix, self.bin / program, *arguments],
                failure=f"Could not create a database in {self.folder}. Mend what {program} reports:",
                input=input,
                cwd=self.folder,
                env=server_environment(),
                **account.options,
            )

        self._on_progress("Creating the database …")
        with atomic_folder(self._data) as draft:
            account.take(draft)
            # Trust is safe: only this user can reach the socket.
            access = ("--username=roundel", "--auth-local=trust", "--auth-host=reject")
            segments = "--wal-segsize=2"  # Every commit waits while a new one is filled with zeros.
            run_program("initdb", "-D", draft, "--encoding=UTF8", "--locale=C", segments, *access)
            alone = ("--single", "-D", draft, "--exit_on_error=on", "postgres")
            run_program("postgres", *alone, input="CREATE DATABASE roundel\n")

    def _recover_if_copied(self) -> None:
        """Start a copy of the data on a new WAL timeline, which the event store recognises as a restore.

        No tool can copy a file's ctime. The marker is new at each start, so one that skips unchanged files copies it.
        """
        marker, recorded = self._data / "roundel.marker", self._data / "roundel.marker.ctime"
        if marker.exists() and recorded.exists() and recorded.read_bytes() != b"%d" % marker.stat().st_ctime_ns:
            self._on_progress("This data folder is a copy, so its open runs will ask before each write.")
            write_private(self._data / "recovery.signal", "")
        write_private(marker, token_hex())
        write_private(recorded, str(marker.stat().st_ctime_ns))

    def _clear_stale_locks(self) -> None:
        """Delete a dead server's lock files. Postgres honours them while the pid exists, even as a zombie or reused."""
        holder = self._lock_lines()[:1]
        for process in list_processes():
            if [str(process.pid)] == holder and re.search(r"(^|/)postgres( |$)", process.command):
                return  # perhaps started on this data by hand: let Postgres judge
        for name in ("postmaster.pid", f".s.PGSQL.{_PORT}.lock"):
            (self._data / name).unlink(missing_ok=True)

    def _is_ready(self) -> bool:
        # As pg_ctl does it: the first line is the postmaster's pid, and the eighth its state.
        lines = self._lock_lines()
        return lines[:1] == [str(self.pid)] and lines[7:8] == ["ready"]

    def _lock_lines(self) -> list[str]:
        try:
            text = (self._data / "postmaster.pid").read_text(errors="replace")
        except FileNotFoundError:
            return []
        return [line.strip() for line in text.split("\n")]
