"""Changes and mistakes in a workflow's code that must pause its runs, shown on the coroutine alone."""

from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pytest

from roundel import tool, workflow
from roundel.workflows.instance import WorkflowInstance
from roundel_contracts.activations import WorkflowHistory, WorkflowStart
from roundel_core.expressions.schemas import schema_errors

ABOUT = dict.fromkeys(("workflow", "run", "step", "workspace", "started_by"), "it")
START = WorkflowStart(**ABOUT, input=None, at=datetime(2030, 1, 1, tzinfo=UTC), metadata={})


def decision_of(function, asked=()):
    instance = WorkflowInstance(workflow(function), START, Path(__file__).parent)
    decision = instance.activate(WorkflowHistory(asked=asked))
    instance.drop()
    return decision


def test_a_saga_that_is_put_before_another_pauses_the_run_since_writes_are_undone_by_number():
    async def before(ctx):
        async with ctx.saga():
            await ctx.call("post")

    async def after(ctx):
        async with ctx.saga():
            pass
        await before(ctx)

    asked = tuple(each.asked for each in decision_of(before).commands)
    assert decision_of(before, asked).mistake is None
    assert "in other sagas than before" in decision_of(after, asked).mistake.cause.message


@pytest.mark.parametrize("effect", ["write", "idempotent"])
def test_a_write_that_is_called_as_a_plain_function_pauses_the_run_and_is_not_made(effect):
    paid = []

    @tool(effect=effect)
    def pay(cents: int):
        paid.append(cents)

    async def forgets_ctx(ctx):
        pay(1)

    assert "await ctx.call(pay, …)" in decision_of(forgets_ctx).mistake.cause.message
    pay(2)
    assert paid == [2]


def test_an_edit_of_a_decimal_must_be_a_number():
    async def asks(ctx):
        return await ctx.review("Pay this?", Decimal("5000.50"))

    schema = decision_of(asks).commands[0].output_schema
    assert [schema_errors(amount, schema) for amount in (4000, 0.5, "4000.10", "-.5", "1E+3")] == [[]] * 5
    for amount in ("4,000", "lots", "", "NaN"):
        assert "such as 4000.50" in schema_errors(amount, schema)[0].message


@pytest.mark.parametrize(
    ("step", "said"),
    [
        (lambda ctx: ctx.review("Go on?", timeout=60), "There is no key 'timeout'. The options of ctx.review are: quo"),
        (lambda ctx: ctx.wait_for("paid", timeout="2d"), "seconds or a timedelta, not '2d'"),
    ],
)
def test_a_wrong_option_of_a_step_is_named(step, said):
    async def mistaken(ctx):
        await step(ctx)

    assert said in decision_of(mistaken).mistake.cause.message


def test_a_workflow_whose_input_is_in_the_place_of_ctx_is_refused():
    async def offboard(email: str): ...

    with pytest.raises(TypeError, match="before 'email'"):
        workflow(offboard)
