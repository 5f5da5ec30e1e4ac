import asyncio

from bank import pay, tip
from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from roundel import WorkflowContext, WorkflowError, workflow
from roundel.integrations.pydantic_ai import durable


@workflow
async def branches(ctx: WorkflowContext, text: str) -> None:
    """One branch has paid, and the other waits for an approval."""
    await asyncio.gather(ctx.call(tip, to="branches-0"), ctx.call(pay, to="branches-1"))
    await ctx.call(tip, to="branches-2")


@workflow
async def saga(ctx: WorkflowContext, text: str) -> None:
    """What was paid before the review is undone after it."""
    async with ctx.saga():
        await ctx.call(tip, to="saga-0")
        await ctx.review("Go on?")
        await ctx.call(tip, to="saga-1")
        raise WorkflowError("It is off.", "called_off")


@workflow(concurrency_limit={"limit": 1})
async def callback(ctx: WorkflowContext, name: str) -> None:
    await ctx.call(tip, to=f"{name}-0")
    await ctx.call(tip, to=await ctx.wait_for("payee", key=name, output=str))


@workflow
async def nap(ctx: WorkflowContext, seconds: int) -> None:
    await ctx.call(tip, to="nap-0")
    await ctx.sleep(seconds)
    await ctx.call(tip, to="nap-1")


def reply(messages, info):
    calls = [ToolCallPart(name, {"to": f"durable-{nth}"}, f"call-{nth}") for nth, name in enumerate(("tip", "pay"))]
    return ModelResponse([[*calls, TextPart("Done.")][len(messages) // 2]])


clerk = durable(Agent(FunctionModel(reply), name="clerk", tools=[tip.function, pay.function]))


@workflow
async def durable_agent(ctx: WorkflowContext, text: str) -> str:
    """Another framework's agent has paid once, and waits to pay again."""
    return (await clerk.run(text)).output
