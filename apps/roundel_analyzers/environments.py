"""Finds the Python that has a repository's dependencies: that of its `.venv` or `venv`, or else Roundel's own."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from roundel.tools import ToolError
from roundel_sandbox import Bind


class PythonEnvironment(NamedTuple):
    python: str = sys.executable
    libraries: tuple[str, ...] = ()
    binds: tuple[Bind, ...] = ()
    """The folders that the sandbox must mount for this Python to start."""


def python_environment(root: Path) -> PythonEnvironment:
    for folder in (root / ".venv", root / "venv"):
        if (folder / "pyvenv.cfg").is_file() and not folder.is_symlink():
            python = folder / "bin/python"
            if not os.access(python, os.X_OK):
                raise ToolError(f"The repository's {folder.name} has no bin/python that runs here. Make it again.")
            libraries = tuple(map(str, folder.glob("lib/python3*/site-packages")))
            return PythonEnvironment(str(python), libraries, _installation(python))
    return PythonEnvironment()


def _installation(python: Path) -> tuple[Bind, ...]:
    """Return the mounts for a venv's base Python: only a real Python's, since the repository controls the links."""
    real, prefixes = python.resolve(), set()
    while python.is_symlink():  # The links cannot loop, since `python` is executable.
        python = Path(os.path.normpath(python.parent / python.readlink()))
        prefixes.add(python.parent.parent)
    prefixes = {*prefixes, real.parent.parent} - {Path("/"), Path("/usr"), Path("/usr/local"), Path(sys.base_prefix)}
    parts = (
        each / name for each in sorted(prefixes) if any(each.glob("lib/python3*/os.py")) for name in ("bin", "lib")
    )
    return tuple(Bind(part, str(part)) for part in parts if part.is_dir())
