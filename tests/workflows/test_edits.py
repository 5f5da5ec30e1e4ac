"""Which writes of a workflow may rest on a value that a reviewer has replaced."""

import asyncio
import runpy
import sys
from types import SimpleNamespace

import pytest

from roundel.workflows.source import keeps_original
from roundel_contracts.earlier_calls import EarlierCall
from roundel_core.kernel.workflow_state import WorkflowEdit


@pytest.mark.parametrize(
    ("before", "after", "reaches_the_code", "tool", "argument", "asks"),
    [
        (500, 50, True, "book", -500, True),
        (500, 50, True, "book", "We paid $500.", True),
        ("10.50", "9", True, "book", 10.5, True),
        (500, 50, True, "book", [50, 5000, "A500"], False),
        ({"cents": 500, "most": 500}, {"cents": 50, "most": 500}, True, "book", 500, True),
        (["ann", "bob@x.io"], ["ann"], True, "mail", "To: Bob@x.io", True),
        (["ann", "bob"], ["bob"], True, "mail", ["bob", "annie"], False),
        ({"id": 7, "cents": 500}, {"id": 7, "cents": 50}, False, "book", 35, True),
        ({"id": 7, "cents": 500}, {"id": 7, "cents": 50}, False, "book", [7, 50, "done"], False),
        ({"cents": 500}, {"cents": 50}, False, "pay", 35, False),
        ({"cents": 500}, {"cents": 50}, False, "pay", 500, True),
        ({"to": "ann"}, {"to": "bob"}, False, "book", "DE89", True),
    ],
)
def test_which_writes_may_undo_an_edit(before, after, reaches_the_code, tool, argument, asks):
    about = dict.fromkeys(("run", "effect", "key", "step"), "")
    told = EarlierCall(**about, tool="pay", arguments=(before, after), sent=False, outcome="edited")
    assert WorkflowEdit.of(told, reaches_the_code=reaches_the_code).may_be_undone_by(tool, {"it": argument}) == asks


@pytest.mark.parametrize(
    ("lines", "keeps"),
    [
        (["case = await ctx.review('?', case)", "return case.cents * 2"], False),
        (["cents = await ctx.review('?', case.cents)", "return case.id, cents * 2"], False),
        (["for it in [case]:", "    it = await ctx.review('?', it)", "    print(it.cents)"], False),
        (["cents = await ctx.review('?', case.cents)", "return cents, case.cents * 2"], True),
        (["seen = await ctx.review('?', value={'n': case.cents})", "return seen, case"], True),
        (["fee = case.cents // 7", "case = await ctx.review('?', case)", "return case, fee"], True),
        (["total = case.cents + 1", "total = await ctx.review('?', total)", "return total, case.cents"], True),
        (["fee = lambda: case.cents", "cents = await ctx.review('?', case.cents)", "return cents, fee()"], True),
        (["fee = await ctx.call(case.cents)", "case = await ctx.review('?', case)", "return case, fee"], True),
        (["fee = await ctx.call(case.id)", "n = await ctx.review('?', case.cents)", "return n, fee, ctx"], False),
        (["await ctx.call(case.id, case.cents)", "n = await ctx.review('?', case.cents)", "return n, case.id"], False),
        (["fees = []", "fees.append(case.cents // 7)", "case = await ctx.review('?', case)", "return fees"], True),
        (["fees = {}", "fees['a'] = case.cents // 7", "case = await ctx.review('?', case)", "return fees"], True),
        (["FEES.append(case.cents // 7)", "case = await ctx.review('?', case)", "return FEES"], True),
        (["most = await ctx.review('?', MOST)", "return most, MOST * 2"], True),
        (["case = await ctx.review('?', case)", "return case.cents * MOST"], False),
    ],
)
def test_the_source_shows_whether_the_code_keeps_what_it_puts_to_review(tmp_path, lines, keeps):
    (file := tmp_path / "flow.py").write_text("\n    ".join(["async def flow(ctx, case):", *lines]))
    flow, found = runpy.run_path(str(file), {"FEES": [], "MOST": 9})["flow"], []

    def review(message, value):
        found.append(keeps_original(sys._getframe(1), flow))
        return asyncio.sleep(0, value)

    asyncio.run(
        flow(SimpleNamespace(review=review, call=lambda *_: asyncio.sleep(0, 7)), SimpleNamespace(id="c1", cents=500))
    )
    assert found == [keeps]
