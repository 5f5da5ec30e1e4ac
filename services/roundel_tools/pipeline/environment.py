"""What a tool may reach through its context: the listed secrets, and the files under its root."""

import asyncio
import os
from collections.abc import Callable
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from roundel import ToolContext, ToolError
from roundel_bus.requester import R, Requester
from roundel_contracts.access import DEFAULT_WORKSPACE
from roundel_contracts.configuration import Configuration
from roundel_contracts.dev_files import DATA_FOLDER
from roundel_contracts.problems import Refused
from roundel_contracts.requests import Request
from roundel_core.expressions.conditions import holds
from roundel_service.settings import Settings
from roundel_tools.pipeline.protected_paths import why_unwritable

WORKSPACES = ".roundel-workspaces"
"""The folder, inside the file tools' root, that holds the root of each workspace but the default one."""

_HIDDEN = (DATA_FOLDER, ".env", ".envrc", WORKSPACES)
_MAX_ENTRIES = 500_000
_MAX_HIDDEN = 500


class ToolEnvironment:
    """The secrets, files and services that one pool's tools can reach."""

    def __init__(self, settings: Settings, configuration: Configuration, asker: Requester | None = None) -> None:
        self._asker = (asker, asyncio.get_running_loop()) if asker else None
        self._memory_seconds = settings.memory_seconds
        self.configuration = configuration
        self.project = settings.project.resolve()
        self.data = (settings.data or self.project / DATA_FOLDER).resolve()
        self.root = (self.project / Path(configuration.files).expanduser()).resolve()
        self.read_denials = [
            rule.when
            for rule in configuration.permissions.rules
            if rule.action == "deny" and rule.when and fnmatchcase("read_file", rule.tool)
        ]
        """The conditions of the rules that deny `read_file` some paths."""
        self._secrets = configuration.secrets
        self._private = self._private_paths()

    @classmethod
    def of_pool(
        cls, settings: Settings, configuration: Configuration, pool: str | None, asker: Requester | None = None
    ) -> "ToolEnvironment":
        own = configuration.pools[pool].secrets if pool in configuration.pools else ()
        return cls(settings, configuration.model_copy(update={"secrets": (*configuration.shared_secrets, *own)}), asker)

    def secret(self, name: str) -> str:
        if name not in self._secrets:
            raise ToolError(f"The secret {name} is not listed under `secrets` in roundel.yaml, or is another pool's.")
        if name not in os.environ:
            raise ToolError(f"The secret {name} is not set where the tools service runs.")
        return os.environ[name]

    async def ask(self, request: Request[R]) -> R:
        """Send a request to another service, on the worker's own event loop, which has the connection to NATS."""
        assert self._asker
        asker, service_loop = self._asker
        asking = asker.ask(request, timeout=self._memory_seconds, patience=5)
        try:
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(asking, service_loop))
        except Refused as refused:
            raise ToolError(str(refused)) from None

    def path(self, workspace: str, name: str, *, write: bool) -> Path:
        root = self.root
        if workspace != DEFAULT_WORKSPACE:
            root = root / WORKSPACES / workspace
            root.mkdir(parents=True, exist_ok=True)
        try:
            path = (root / name).resolve()  # Follows links, so one that leads out is caught below.
            if path.resolve() != path:  # At a loop it gives up, and leaves later links as they are.
                raise RuntimeError("its links form a loop")
        except (OSError, ValueError, RuntimeError) as error:
            raise ToolError(f"{name[:200]!r} is not a usable path: {error}.") from None
        if not path.is_relative_to(root):
            raise ToolError(f"{name!r} is outside the folder that the file tools may use.")
        named = Path(os.path.normpath(root / name))
        parts = [part for each in (path, named) if each.is_relative_to(root) for part in each.relative_to(root).parts]
        if any(map(_is_hidden, parts)) or any(map(path.is_relative_to, self._private)):
            raise ToolError(f"{name!r} is private to Roundel, or holds secrets.")
        if write and (reason := why_unwritable(path, named, root, self.project, self._programs())):
            raise ToolError(f"{name!r} {reason}")
        return path

    def denies_reading(self, path: str) -> bool:
        """Whether a rule denies `read_file` this path. Read tools that take a folder must then leave the file out."""
        return any(holds(when, {"arguments": {"path": path}}) for when in self.read_denials)

    def _programs(self) -> set[Path]:
        """The files that MCP servers are started from. A data file that one is given cannot be told from a script."""
        servers = self.configuration.mcp_servers.values()
        words = (self.project / each.cwd / word for each in servers for word in (each.command or "", *each.args))
        return {Path(os.path.realpath(word)) for word in words if os.path.isfile(word)}  # noqa: PTH113 - never raises

    def hidden(self, root: Path, cancelled: Callable[[], bool]) -> list[Path]:
        """List all under `root` that `path` refuses to read, and sockets and pipes, which lead to other programs."""
        private = {str(place) for place in self._private_paths()}
        found: list[Path] = []
        folders, seen = [str(root)], 0
        while folders and not cancelled():
            folder = folders.pop()
            try:
                with os.scandir(folder) as listing:
                    entries = list(islice(listing, _MAX_ENTRIES + 1))
            except OSError:  # What cannot be listed may still be opened by name.
                found.append(Path(folder))
                continue
            for entry in entries:
                is_folder = entry.is_dir(follow_symlinks=False)
                ordinary = is_folder or entry.is_symlink() or entry.is_file()
                if _is_hidden(entry.name) or entry.path in private or not ordinary:
                    found.append(Path(entry.path))
                elif is_folder:
                    folders.append(entry.path)
            if (seen := seen + len(entries)) > _MAX_ENTRIES or len(found) > _MAX_HIDDEN:
                raise ToolError("There are too many files to check for secrets. The operator can narrow `files`.")
        if folders or root in found:
            raise ToolError("The call was cancelled." if folders else "The folder of the file tools cannot be listed.")
        return [path.relative_to(root) for path in found]

    def _private_paths(self) -> list[Path]:
        """Return the data folder, and the targets of the project's `.env` files, which are often links."""
        links = [file for file in self.project.glob(".env*") if _is_hidden(file.name) and file.is_symlink()]
        return [self.data, *(Path(os.path.realpath(link)) for link in links)]


def environment_of(ctx: ToolContext) -> ToolEnvironment:
    """Return a context's environment, for built-in tools, which need more configuration than a context offers."""
    assert isinstance(ctx._surroundings, ToolEnvironment)
    return ctx._surroundings


def _is_hidden(name: str) -> bool:
    return name.lower() in _HIDDEN or name.lower().startswith(".env.")
