"""The Python names that the manual shows, and so offers."""

import ast
import re
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parents[2]
INSIDES = "roundel_service"
"""An example that imports from here is a service. The manual says that what those use may change."""

_EXAMPLE = re.compile(r"^ *```python.*?\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
_IMPORT = re.compile(r"^ *from roundel[\w.]* import (?:\([^)]*\)|.*)", re.MULTILINE)
_MENTION = re.compile(r"`(roundel(?:_\w+)?(?:\.[a-z_]+)*\.[A-Z][a-z]\w*)`")


def shown():
    """The full names of what the manual's examples import, and of the classes that its text names."""
    found = set()
    for page in (ROOT / "README.md", *(ROOT / "docs").rglob("*.md")):
        text = page.read_text()
        found.update(_MENTION.findall(text))
        for example in _EXAMPLE.findall(text):
            imports = [ast.parse(dedent(each)).body[0] for each in _IMPORT.findall(example)]
            if not any(each.module.startswith(INSIDES) for each in imports):
                found.update(f"{each.module}.{it.name}" for each in imports for it in each.names)
    return found
