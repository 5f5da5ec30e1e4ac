"""Which tools keep state in memory, and so must share a process."""

import pytest

from roundel_project.tools import load_tools
from roundel_tools.child.shared_state import state_groups

HEAD = """
import dataclasses, functools, itertools, logging, os, pathlib, re, threading, typing
from random import choice
import pydantic
from roundel import ToolContext, tool
"""


def groups_of(root, **files):
    (root / "tools").mkdir()
    for name, text in files.items():
        (root / f"tools/{name}.py").write_text(HEAD + text)
    tools, findings = load_tools(root, built_in=False)
    assert findings == []
    return state_groups(tools, root)


def with_tool(top, body):
    return f"{top}\n@tool(resource='n')\ndef one(n: int, ctx: ToolContext):\n    {body}\n"


@pytest.mark.parametrize(
    ("top", "body"),
    [
        ("PAID = {}", "return PAID"),
        ("PAID = []", "return [len(PAID) for _ in 'ab']"),
        ("N = 0", "global N; N += 1"),
        ("N = 0\ndef other():\n    global N; N += 1", "return N"),
        ("LOCK = threading.Lock()\ndef inner(): return LOCK", "return inner()"),
        ("following = itertools.count().__next__", "return following()"),
        ("class Counter: n = 0", "Counter.n += 1"),
        ("class Box:\n    def __init__(self): self.n = 0\n    def add(self): self.n += 1\nBOX = Box()", "BOX.add()"),
        ("class Box:\n    def add(self): self.late = 1\nBOX = Box()", "BOX.add()"),
        ("@functools.cache\ndef store(): return {}", "return store()"),
        ("def make():\n    k = 0\n    def add():\n        nonlocal k; k += 1\n    return add\nadd = make()", "add()"),
        ("def remember(seen=[]): seen.append(1)", "remember()"),
        ("", "one.calls = getattr(one, 'calls', 0) + 1"),
        ("", "import _late"),
        ("class Bag(dict): pass\nBAG = Bag()", "return BAG"),
    ],
)
def test_state_is_found(root, top, body):
    assert "one" in groups_of(root, shop=with_tool(top, body), _late="KEPT = {}")


@pytest.mark.parametrize(
    ("top", "body"),
    [
        ("UNUSED = {}\nLOG = pathlib.Path('log')", "import json; return LOG, os.environ, choice('ab'), json"),
        ("WORD, log, PAIR = re.compile('a'), logging.getLogger(), (1, 'a')", "return WORD, log, PAIR"),
        ("class Order(pydantic.BaseModel):\n    items: list[int] = []", "return Order()"),
        ("class Key(pydantic.BaseModel):\n    key: str = 'k'\nKEY = Key()", "return KEY.key"),
        ("@dataclasses.dataclass\nclass Row:\n    n: int = 1\nROW = Row()", "return Row(ROW.n)"),
        ("class Pair(typing.NamedTuple):\n    n: int", "return Pair(1)"),
    ],
)
def test_constants_are_no_state(root, top, body):
    assert groups_of(root, shop=with_tool(top, body)) == {}


def test_tools_are_grouped_by_the_state_that_they_and_their_hooks_reach(root):
    groups = groups_of(
        root,
        _db="ROWS, INDEX = [], {}",
        a="from _db import ROWS\n@tool\ndef add(): ROWS.append(1)\n@add.compensate\ndef undo(): pass",
        b="from _db import INDEX\n@tool\ndef send(): pass\n@send.reconcile\ndef sent(): return INDEX",
        c="class Shop:\n    held = {}\n    @tool\n    def sell(self): self.held.clear()\nshop = Shop()",
    )
    assert groups["add"] == groups["add.compensate"] == groups["send"] != groups["sell"]
