import asyncio
from datetime import timedelta
from typing import Literal

from back_office import find_delivery, find_order, find_receipt, post_entry, refund, remind
from pydantic import BaseModel, PositiveInt

from roundel import Agent, WorkflowContext, WorkflowError, workflow


class Dispute(BaseModel):
    id: str
    charge: str
    amount: PositiveInt
    reason: str


class Verdict(BaseModel):
    refund: bool
    reason: str


class Callback(BaseModel):
    status: Literal["succeeded", "failed", "canceled"]


analyst = Agent("analyst", "Judge the dispute by the evidence. Refund if the customer is right.", output=Verdict)


@workflow
async def dispute(ctx: WorkflowContext, case: Dispute) -> Verdict:
    """Judge a disputed charge, and refund it if the customer is right."""
    order, delivery, receipt = await asyncio.gather(
        ctx.call(find_order, charge=case.charge),
        ctx.call(find_delivery, charge=case.charge),
        ctx.call(find_receipt, charge=case.charge),
    )
    verdict = await ctx.run(analyst, {"dispute": case, "order": order, "delivery": delivery, "receipt": receipt})
    if not verdict.refund:
        return verdict

    async with ctx.saga():  # If the refund is rejected, aborted or fails, the entry is reversed.
        await ctx.call(post_entry, dispute=case.id, cents=case.amount)
        refund_id = await ctx.call(refund, charge=case.charge, cents=case.amount)  # A large one needs two people.

    # The money may have left by now, so only the provider's word reverses the entry, and never its silence.
    try:
        callback = await ctx.wait_for("refund.ended", key=refund_id, timeout=timedelta(days=2), output=Callback)
    except TimeoutError:
        await ctx.call(remind, message=f"The refund {refund_id} has not been confirmed after two days.")
        try:
            callback = await ctx.wait_for("refund.ended", key=refund_id, timeout=timedelta(days=5), output=Callback)
        except TimeoutError:
            raise WorkflowError(f"The refund {refund_id} was not confirmed in a week.", "unconfirmed") from None
    if callback.status != "succeeded":
        await ctx.call(post_entry, dispute=case.id, cents=-case.amount)
        raise WorkflowError(f"The provider did not pay the refund {refund_id}: {callback.status}.", "not_refunded")
    return verdict
