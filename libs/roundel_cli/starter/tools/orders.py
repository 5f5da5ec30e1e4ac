from roundel import NOT_DONE, ToolContext, ToolError, tool

ORDERS = {"1042": {"item": "Kettle", "paid_cents": 4999}}  # TODO: ask your own shop


@tool(effect="read")
def lookup_order(order: str) -> dict[str, object]:
    """Look up an order by its number."""
    if order not in ORDERS:
        raise ToolError(f"There is no order {order}.")
    return ORDERS[order]


@tool(effect="write")
def refund(order: str, cents: int, ctx: ToolContext) -> str:
    """Refund some or all of an order."""
    with ctx.path("refunds.log", write=True).open("a") as log:
        log.write(f"{ctx.idempotency_key} {order} {cents}\n")
    return f"Refunded {cents} cents of order {order}."


@refund.reconcile
def was_it_refunded(order: str, cents: int, ctx: ToolContext) -> object:
    """Called if a worker dies in the middle of a refund. Without it, a person is asked."""
    log = ctx.path("refunds.log")
    if log.exists() and ctx.idempotency_key in log.read_text():
        return f"Refunded {cents} cents of order {order}."
    return NOT_DONE
