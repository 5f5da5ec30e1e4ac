import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from proto.generate import documents

REPOSITORY = Path(__file__).parents[2]
STARTER = REPOSITORY / "libs/roundel_cli/starter"


def test_proto_is_what_the_contracts_generate():
    stale = [name for name, text in documents().items() if (REPOSITORY / "proto" / name).read_text() != text]
    assert stale == [], "Run `make proto`."


def test_import_linter_sees_every_package_and_folder():
    files = [file for top in ("apps", "libs", "services") for file in (REPOSITORY / top).rglob("*.py")]
    folders = {file.parent for file in files if STARTER not in file.parents}
    assert [folder for folder in folders if not (folder / "__init__.py").exists()] == []
    linted = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["tool"]["importlinter"]["root_packages"]
    assert set(linted) == {folder.name for folder in folders if folder.parents[1] == REPOSITORY}


def test_the_contracts_hold_no_function_longer_than_a_validator():
    long = [
        f"{file.name}: {node.name}"
        for file in (REPOSITORY / "libs/roundel_contracts").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.FunctionDef) and node.end_lineno - node.body[0].lineno >= 15
    ]
    assert long == [], "Behaviour belongs in roundel_values, roundel_core or roundel_formats."


@pytest.mark.long
def test_any_contract_can_be_the_first_that_is_imported():
    program = """
import importlib, pkgutil, sys, roundel_contracts
for module in [each.name for each in pkgutil.iter_modules(roundel_contracts.__path__)]:
    importlib.import_module(f"roundel_contracts.{module}")
    for name in [name for name in sys.modules if name.startswith("roundel_contracts")]:
        del sys.modules[name]
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_help_imports_nothing_heavy():
    program = (
        "import sys, roundel, roundel_cli.main; roundel_cli.main.app(['--help'], standalone_mode=False);"
        "print({'pydantic', 'httpx2', 'asyncio', 'rich', 'roundel_cli.commands'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "  workspaces  " in printed and printed.endswith("\nset()\n")
