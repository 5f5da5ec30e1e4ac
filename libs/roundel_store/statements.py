"""SQL lives in `queries.sql` beside its owner, each statement under a `-- name:` line."""

import re
from pathlib import Path


def statements(beside: str, name: str = "queries.sql") -> dict[str, str]:
    """The named statements of the `queries.sql` in the same folder as the file `beside`."""
    text = Path(beside).with_name(name).read_text(encoding="utf-8")
    _, *parts = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


SQL = statements(__file__)
