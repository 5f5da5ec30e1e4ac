"""The architecture page names only files, functions and commands that exist."""

import ast
import re

from tests.repository.manual import REPOSITORY

PAGE = (REPOSITORY / "docs/architecture.md").read_text()


def locate(path):
    return next((found for top in (".", "libs", "services") for found in (REPOSITORY / top).glob(path)), None)


def definitions_in(node, prefix=""):
    for child in node.body:
        if isinstance(child, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            yield prefix + child.name
            yield from definitions_in(child, f"{prefix}{child.name}.")


def test_every_path_exists():
    paths = re.findall(r"`((?:roundel\w*|libs|services|apps|tests)/[^`]*|[^`]*\.py)`", PAGE)
    assert paths and [path for path in paths if "/" in path and not locate(path)] == []


def test_every_step_of_the_walk_throughs_names_functions_that_exist():
    steps = re.split(r"(?m)^\d+\. ", PAGE[PAGE.index("## Follow one tool call") : PAGE.index("## The code")])[1:]
    assert steps
    for step in steps:
        places = re.findall(r"`([\w/]+\.py)`: ((?:`[\w.]+`(?:, )?)+)", step)
        assert len(places) == step.count(".py`") > 0, step
        for path, names in places:
            defined = set(definitions_in(ast.parse(locate(path).read_text())))
            assert set(re.findall(r"[\w.]+", names)) - defined == set(), path


def test_every_make_target_exists():
    targets = re.findall(r"(?m)^([\w-]+):", (REPOSITORY / "Makefile").read_text())
    assert set(re.findall(r"`make ([\w-]+)", PAGE)) - set(targets) == set()
