"""A script that installs conda-forge packages: `python conda_install.py DRAFT HOME SPEC...`.

It is a process of its own because py-rattler sometimes aborts when the interpreter exits.
"""

import asyncio
import os
import sys


async def install(draft: str, home: str, *specs: str) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    # Packages have their location patched into them, and `draft` is about to be renamed to `home`.
    await rattler.install(records, draft, alternative_target_prefix=home, show_progress=False)


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(install(*sys.argv[1:]))
    except Exception as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
        status = 1
    os._exit(status)  # skip the teardown that aborts, so that the status can be believed
