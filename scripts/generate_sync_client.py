"""Writes the synchronous client from the asynchronous one. With `--check`, only says whether it is up to date."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SDK = ROOT / "libs/roundel"
SYNC_RESOURCES = SDK / "resources/sync"

REWRITES = {
    r"from asyncio import sleep\n": "from time import sleep\n",
    r"from asyncio import to_thread\n": "",
    r"await to_thread\(([\w.]+), ": r"\1(",
    r"\(await ([^\n]+)\)\.(root|items|next|status)\b": r"\1.\2",
    r"\bawait ": "",
    r"\basync (def|for|with) ": r"\1 ",
    r"for (\w+) in ([^\n]+):\n +yield \1\n": r"yield from \2\n",
    r"\b(__|)a(enter|exit|close|closing|read)(__|)\b": r"\1\2\3",
    r"roundel\.resources\.(\w+) import Async": r"roundel.resources.sync.\1 import Async",
    r"\basync_": "sync_",
    r"(?<!\| httpx2\.)\bAsync(?=[A-Z])": "",
}


def synchronous(source: Path) -> str:
    text = source.read_text(encoding="utf-8")
    for pattern, replacement in REWRITES.items():
        text = re.sub(pattern, replacement, text)
    for command in (["check", "--select", "I", "--fix-only"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--quiet", "--stdin-filename", str(source)]
        text = subprocess.check_output(ruff, input=text, encoding="utf-8", cwd=ROOT)
    return f"# Generated from {source.relative_to(ROOT).as_posix()} by `make format`. Do not edit.\n{text}"


def generated() -> dict[Path, str]:
    """Each file of the synchronous client, with what it should hold."""
    resources = [each for each in SDK.glob("resources/*.py") if b"\nclass Async" in each.read_bytes()]
    return {
        SDK / "client.py": synchronous(SDK / "async_client.py"),
        SYNC_RESOURCES / "__init__.py": '"""The parts of `Client`, generated from those of `AsyncClient`."""\n',
        **{SYNC_RESOURCES / each.name: synchronous(each) for each in resources},
    }


def main() -> None:
    wanted = generated()
    found = {
        each: each.read_text(encoding="utf-8") for each in {*wanted, *SYNC_RESOURCES.glob("*.py")} if each.exists()
    }
    stale = sorted(each for each in wanted | found if wanted.get(each) != found.get(each))
    if stale and "--check" in sys.argv:
        names = ", ".join(str(each.relative_to(ROOT)) for each in stale)
        sys.exit(f"Out of date: {names}. Edit only the async source, and run `make format`.")
    for each in stale:
        if each in wanted:
            each.write_text(wanted[each], encoding="utf-8")
        else:
            each.unlink()


if __name__ == "__main__":
    main()
