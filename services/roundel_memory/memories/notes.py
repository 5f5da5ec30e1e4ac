"""Loads the project's AGENTS.md and CLAUDE.md as long-term memories of every workspace."""

import asyncio
import re
from datetime import UTC, datetime
from pathlib import Path

import structlog

from roundel_contracts.access import RUNTIME
from roundel_contracts.memories import Memory
from roundel_memory.memories.rows import SQL, columns, locked_transaction, terms_of
from roundel_memory.parsers import UnparsableFile, parse_file
from roundel_service.runtime import Runtime
from roundel_values.json_values import digest

NOTE_ID = re.compile(r"note_[0-9a-f]{24}")

_NAMES = ("agents.md", "claude.md")
_MAX_BYTES = 1 << 20

logger = structlog.get_logger()


class ProjectNotes:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._seen: object = None
        self._lock = asyncio.Lock()
        self.problem = ""
        """Why a notes file was skipped, if one was."""

    async def refresh(self) -> None:
        """Store the files' chunks, if the files have changed."""
        async with self._lock:
            files = await asyncio.to_thread(self._files)
            if files == self._seen:
                return
            rows, self.problem = await asyncio.to_thread(self._rows, files)
            async with locked_transaction(self._runtime.database, "") as (connection, revision):
                kept = {row["id"] for row in await connection.fetch(SQL["keep_notes"], list(rows))}
                new = [(revision, None, *row) for id, row in rows.items() if id not in kept]
                await connection.executemany(SQL["insert"], new)
            self._seen = files

    def _files(self) -> dict[Path, tuple[float, int]]:
        found = (file for file in self._runtime.settings.project.iterdir() if file.name.lower() in _NAMES)
        return {file: (file.stat().st_mtime, file.stat().st_size) for file in sorted(found) if file.is_file()}

    def _rows(self, files: dict[Path, tuple[float, int]]) -> tuple[dict[str, tuple[object, ...]], str]:
        """Return rows by id, and any problem. An id is a hash of the text, so a link to the other file adds nothing."""
        rows: dict[str, tuple[object, ...]] = {}
        problem, scrubber, language = "", self._runtime.scrubber(), self._runtime.configuration.memory.language
        for file, (changed, size) in files.items():
            try:
                if size > _MAX_BYTES:
                    raise UnparsableFile("It is over 1 MiB. Ingest it as a document.")
                chunks = parse_file(file.name, file.read_bytes()).chunks if size else ()
            except (UnparsableFile, OSError) as error:
                problem = f"{file.name} was left out. {error}"
                logger.warning("notes_not_read", problem=problem)
                continue
            at = datetime.fromtimestamp(changed, UTC)
            for chunk in chunks:
                text, source = scrubber.text(chunk.text), scrubber.text(f"{file.name}, {chunk.place}")[:200]
                id = f"note_{digest([text, chunk.place])[:24]}"
                note = Memory(
                    id=id, content=text, tags=("notes",), owner=RUNTIME, source=source, created_at=at, updated_at=at
                )
                rows.setdefault(id, columns("", note, language, terms_of(note, language)))
        return rows, problem
