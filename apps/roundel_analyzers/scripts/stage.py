"""Copies the repository in which it starts, and executes a command in the copy. Its spec is JSON on standard input."""

import json
import os
import shutil
import sys
from pathlib import Path


def main() -> None:
    spec, copy = json.load(sys.stdin), Path(os.environ["TMPDIR"], "copy")
    try:
        for name in (".", *spec["folders"]):
            (copy / name).mkdir(parents=True, exist_ok=True)
        for name in spec["files"]:
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(name, copy / name)
            (copy / name).chmod((copy / name).stat().st_mode | 0o600)
        for name, text in spec["added"].items():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / name).write_text(text, encoding="utf-8")
        for name, target in spec["links"].items():  # Last, so that nothing is written through one.
            if not os.path.lexists(copy / name):
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                (copy / name).symlink_to(target)
    except OSError as error:
        sys.exit(f"The repository could not be copied, for which there is sandbox.disk_mb of room: {error}")
    os.chdir(copy)
    roots = os.pathsep.join(str(copy / root) for root in spec["roots"])
    os.environ.update(dict.fromkeys(spec["path_variables"], roots))
    os.execv(spec["command"][0], spec["command"])


if __name__ == "__main__":
    main()
