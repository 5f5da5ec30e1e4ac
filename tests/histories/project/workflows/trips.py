import asyncio
from contextlib import suppress

from shop import book, look_up

from roundel import WorkflowContext, WorkflowError, workflow


@workflow(concurrency_limit={"limit": 1})
async def trip(ctx: WorkflowContext, city: str) -> list[object]:
    """Take each kind of step."""
    found = await asyncio.gather(ctx.call(look_up, order=city), ctx.run("a", city), ctx.step(str.upper, city))
    await ctx.sleep(0.01)
    with suppress(TimeoutError):
        await asyncio.wait_for(ctx.wait_for("never"), 0.01)
    with suppress(TimeoutError):
        await asyncio.wait_for(ctx.sleep(3600), 0.01)
    drawn = [str(ctx.now()), ctx.random(), str(ctx.uuid()), ctx.patched("drawn")]
    return [*found, *drawn, await ctx.wait_for("confirmed", key=city)]


@workflow
async def failed_trip(ctx: WorkflowContext, bookings: list[str]) -> None:
    """Book, and undo it."""
    async with ctx.saga():
        for what in bookings:
            await ctx.call(book, what=what)
        raise WorkflowError("It is sold out.", "sold_out")
