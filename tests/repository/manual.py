"""Finds the manual's examples, and runs them as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.deployment import KEY, clean_environment

REPOSITORY = Path(__file__).parents[2]
STARTER = REPOSITORY / "libs/roundel_cli/starter"
PROGRAMS = {"python": [sys.executable, "-c"], "sh": ["bash", "-euo", "pipefail", "-c"]}


def blocks(text):
    """Each code block's language, title or None, and code."""
    found = re.finditer(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', text, re.DOTALL | re.MULTILINE)
    return [each.groups() for each in found]


def starter_files():
    """What `roundel init` makes, without the tools that a test's deployment has by default."""
    files = [file for file in STARTER.rglob("*.*") if file.suffix != ".pyc"]
    return {str(file.relative_to(STARTER)): file.read_text() for file in files} | {"tools/ledger_tools.py": ""}


def run_example(roundel, language, code):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    is_a_models_client = "from mcp import" in code or "from a2a" in code
    key = roundel.key("member", "assistant")["key"] if is_a_models_client else KEY
    environment = clean_environment(ROUNDEL_URL=roundel.url, ROUNDEL_API_KEY=key, PATH=path)
    subprocess.run([*PROGRAMS[language], code], cwd=roundel.project, env=environment, check=True, timeout=90)
