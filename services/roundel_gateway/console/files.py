"""Serves the console's one page, its scripts and its stylesheet.

The files are kept in memory. A page loads some sixty modules, and reading each through a thread is slow
while the gateway is also replaying a long run.
"""

import posixpath
import re
from functools import cache
from hashlib import sha256
from pathlib import Path

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Scope

from roundel_contracts.problems import Refused

_STATIC = "/console/static/"
_FOLDER = Path(__file__).with_name("static")
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".html": "text/html"}
"""Media types by suffix. The machine's own table may be wrong, and a browser refuses a module of the wrong type."""
_PRELOAD = b'<link rel="modulepreload" href="/console/static/%b">'
_IMPORT = re.compile(rb'^import [^;]+ from "([^"]+)";', re.MULTILINE)


def file_for(scope: Scope) -> Response:
    """The file that a request names. Any address outside /console/static/ is a page, which the browser draws."""
    if scope["method"] not in ("GET", "HEAD"):
        raise Refused(405, "method_not_allowed", "The console's pages take GET. The API is under /v1.")
    name = scope["path"].removeprefix(_STATIC) if scope["path"].startswith(_STATIC) else "index.html"
    if name not in _files():
        raise Refused(404, "file_not_found", "The console has no such file. Reload the page.")
    content, etag = _files()[name]
    headers = {"ETag": etag, "Cache-Control": "no-cache"}
    if Headers(scope=scope).get("if-none-match", "").removeprefix("W/") == etag:  # A proxy that compresses adds W/.
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers | {"Content-Type": f"{_TYPES[Path(name).suffix]}; charset=utf-8"})


@cache
def _files() -> dict[str, tuple[bytes, str]]:
    """Each file's content and ETag, by name. `console.css` is all the sheets: the shared ones, and then the pages'."""
    found = (file for file in _FOLDER.rglob("*") if file.suffix in _TYPES)
    contents = {file.relative_to(_FOLDER).as_posix(): file.read_bytes() for file in found}
    sheets = [*sorted(_FOLDER.glob("styles/*.css")), *sorted(_FOLDER.glob("styles/pages/*.css"))]
    contents["console.css"] = b"\n".join(sheet.read_bytes() for sheet in sheets)
    preloads = b"".join(_PRELOAD % name.encode() for name in _imported_by("start.js", contents))
    contents["index.html"] = contents["index.html"].replace(_PRELOAD % b"start.js", preloads)
    return {name: (content, f'"{sha256(content).hexdigest()[:32]}"') for name, content in contents.items()}


def _imported_by(module: str, contents: dict[str, bytes]) -> list[str]:
    """A module and all that it imports. Told of them at once, a browser need not fetch them level by level."""
    found = [module]
    for each in found:
        paths = (posixpath.join(posixpath.dirname(each), path.decode()) for path in _IMPORT.findall(contents[each]))
        found += [name for name in map(posixpath.normpath, paths) if name not in found]
    return found
