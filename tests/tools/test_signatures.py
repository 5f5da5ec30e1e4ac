"""How a tool may be written: with annotations that do not resolve, and as a method."""

import sys

import pytest

from roundel_project.tool_outlines import outline
from roundel_project.tools import load_tools
from roundel_project.validation import validate

LAZY = """\
from __future__ import annotations
from typing import TYPE_CHECKING
from roundel import tool
if TYPE_CHECKING:
    import roundel
    from decimal import Decimal
    from roundel import ToolContext, ToolContext as Ctx
"""

BANK = """\
from roundel import tool

class Bank:
    fee = 3

    def __init__(self, held):
        self.held = held

    @tool(resource="account")
    async def draw(self, account: str, cents: int, ctx) -> str:
        "Draw money."
        return f"{self.held - cents} left in {ctx.workspace}"

    @draw.preview
    def _preview(self, account, cents):
        return f"{cents} of {self.held}"

    @draw.reconcile
    def _reconcile(self, account, cents, ctx):
        return self.held
"""


@pytest.fixture
def write(root, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(**files):
        (root / "tools").mkdir(exist_ok=True)
        for name, text in files.items():
            (root / f"tools/{name}.py").write_text(text)

    yield write
    for name in ("bank", "_bank"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    "context", ["ctx: ToolContext", "it: ToolContext | None", "it: roundel.ToolContext", "it: Ctx"]
)
async def test_the_context_the_result_and_hooks_may_have_types_that_are_not_imported(use, write, context):
    name = context.partition(":")[0]
    write(
        lazy=f"{LAZY}@tool\ndef where(n: int, {context}) -> Decimal:\n    return [n, {name}.workspace]\n"
        f"@where.reconcile\ndef check(n: Decimal, {context}) -> Decimal: ...\n"
    )
    assert (await use("where", {"n": "7"})).result == [7, "default"]


def test_a_type_that_the_schema_needs_is_named_with_its_line(write, root):
    write(lazy=f"{LAZY}@tool\ndef pay(amount: Decimal): ...\n")
    (error,) = validate(root).errors
    assert (error.file, error.line) == ("tools/lazy.py", 8)
    assert "type of 'amount'" in error.message and "not under TYPE_CHECKING" in error.message


@pytest.mark.parametrize("made", ["bank = Bank(50)", "draw = Bank(50).draw", "bank = Bank(50)\ndraw = bank.draw"])
async def test_a_method_runs_on_its_object_and_so_do_its_hooks(use, write, root, made):
    write(bank=f"{BANK}{made}\n", user="from bank import *\n")
    assert (await use("draw", {"account": "a", "cents": 20})).result == "30 left in default"
    tools, findings = load_tools(root)
    assert (findings, list(tools["draw"].spec.parameters["properties"])) == ([], ["account", "cents"])
    assert (tools["draw"].previewer[0]("a", 20), tools["draw"].reconciler("a", 20, None)) == ("20 of 50", 50)


@pytest.mark.parametrize("marks", ["@tool\n    @{}", "@{}\n    @tool"])
async def test_static_and_class_methods_need_no_object(use, write, marks):
    write(
        rates=f"from roundel import tool\nclass Rates:\n    fee = 3\n    {marks.format('classmethod')}\n"
        f"    def plus(cls, n: int): return n + cls.fee\n    {marks.format('staticmethod')}\n"
        "    def twice(n): return n * 2\nrates = Rates()\n"
    )
    assert [(await use(name, {"n": 5})).result for name in ("plus", "twice")] == [8, 10]


@pytest.mark.parametrize(
    ("files", "line", "words"),
    [
        ({"bank": BANK}, 9, "has no object to run on"),
        ({"bank": f"{BANK}BANKS = [Bank(1)]\n"}, 9, "has no object to run on"),
        ({"bank": f"{BANK}one, two = Bank(1), Bank(2)\n"}, 9, "Another tool is called 'draw'"),
        ({"_bank": BANK, "a": "from _bank import Bank\nit = Bank(1)", "bank": "from _bank import Bank\nit = Bank(2)"},
         9, "Another tool is called 'draw'"),
        ({"bank": BANK.replace("self", "this")}, 3, "Call the first parameter of draw self"),
    ],
)  # fmt: skip
def test_a_method_that_cannot_be_served_is_named_with_its_line(write, root, files, line, words):
    write(**files)
    report = validate(root)
    (error,) = report.errors
    assert (error.file, error.line, words in error.message) == ("tools/bank.py", line, True)
    assert "draw" not in report.tools


def test_a_method_is_known_from_the_text_of_another_pools_file(write, root):
    write(bank=f"{BANK}bank = Bank(1)\n")
    assert list(outline(root / "tools/bank.py", "money")["draw"].parameters["properties"]) == ["account", "cents"]
