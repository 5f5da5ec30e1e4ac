"""bubblewrap as it behaves where user namespaces are forbidden."""

_SCRIPT = """#!/bin/sh
[ "$1" = --version ] && echo "bubblewrap {version}" && exit
echo "bwrap: No permissions to create new namespace" >&2
exit 1
"""


def put_broken_bubblewrap(folder, version="0.11.0"):
    (folder / "bwrap").write_text(_SCRIPT.format(version=version))
    (folder / "bwrap").chmod(0o755)
