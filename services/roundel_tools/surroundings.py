"""What a tool may reach through its context: the listed secrets, and the files under its root."""

import os
import sys
from pathlib import Path

from roundel import ToolError
from roundel_contracts.access import DEFAULT_WORKSPACE
from roundel_contracts.configuration import Configuration
from roundel_contracts.local import DATA_FOLDER
from roundel_service.settings import Settings

WORKSPACES = ".roundel-workspaces"
"""In the root. Holds the root of each workspace but the default one."""

_HIDDEN = (DATA_FOLDER, ".env", WORKSPACES)
_THE_OPERATORS = (
    "roundel.yaml",
    "roundel.yml",
    "agents",
    "teams",
    "workflows",
    "skills",
    "tools",
    "strategies",
    "plugins",
)


class Surroundings:
    def __init__(self, settings: Settings, configuration: Configuration) -> None:
        self._project = settings.project.resolve()
        self._data = (settings.data or self._project / DATA_FOLDER).resolve()
        self._root = (self._project / Path(configuration.files).expanduser()).resolve()
        self._secrets = configuration.secrets

    def secret(self, name: str) -> str:
        if name not in self._secrets:
            raise ToolError(f"The secret {name} is not listed under `secrets` in roundel.yaml.")
        if name not in os.environ:
            raise ToolError(f"The secret {name} is not set where the tools service runs.")
        return os.environ[name]

    def path(self, workspace: str, name: str, *, write: bool) -> Path:
        root = self._root
        if workspace != DEFAULT_WORKSPACE:
            root = root / WORKSPACES / workspace
            root.mkdir(parents=True, exist_ok=True)
        try:
            path = (root / name).resolve()  # Follows links, so one that leads out is caught below.
        except (OSError, ValueError, RuntimeError) as error:
            raise ToolError(f"{name[:200]!r} is not a usable path: {error}.") from None
        if not path.is_relative_to(root):
            raise ToolError(f"{name!r} is outside the folder that the file tools may use.")
        parts = [part.lower() for part in path.relative_to(root).parts]
        if path.is_relative_to(self._data) or any(part in _HIDDEN or part.startswith(".env.") for part in parts):
            raise ToolError(f"{name!r} is private to Roundel, or holds secrets.")
        if write and (".git" in parts or self._is_the_operators(path, root)):
            raise ToolError(f"{name!r} is the operator's configuration or code, which tools may not change.")
        return path

    def _is_the_operators(self, path: Path, root: Path) -> bool:
        if any((above / "pyvenv.cfg").exists() for above in path.parents if above.is_relative_to(root)):
            return True
        if path.suffix == ".py" and any(
            getattr(m, "__dict__", {}).get("__file__") == str(path) for m in list(sys.modules.values())
        ):
            return True  # Something that a tool has imported.
        inside = path.relative_to(self._project).parts if path.is_relative_to(self._project) else ()
        return bool(inside) and inside[0].lower() in _THE_OPERATORS
