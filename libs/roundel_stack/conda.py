"""conda-forge's packages, installed into the user's cache."""

import sys
from pathlib import Path

from roundel_stack.cache import INSTALL_SECONDS, cache_folder, cached
from roundel_stack.commands import run


def install_conda_packages(name: str, *specs: str, failure: str) -> Path:
    """Return the cache's entry `name`, which holds the packages and all that they depend on."""

    def install(draft: Path) -> None:
        # -P keeps the script's neighbours from shadowing the modules that rattler imports.
        script = Path(__file__).with_name("conda_install.py")
        command: list[str | Path] = [sys.executable, "-P", script, draft, cache_folder() / name, *specs]
        run(command, failure=failure, timeout=INSTALL_SECONDS)

    return cached(name, install)
