"""The bank is a file. It pays whenever it is told to, so a refund that ran twice would be paid twice."""

import os
import time
from pathlib import Path

from roundel import NOT_DONE, ToolContext, ToolError, tool

BANK = Path(__file__).parents[1] / "bank.log"
ORDERS = {"1042": {"item": "Espresso machine", "paid_cents": 24900}}


@tool(effect="read")
def lookup_order(order: str) -> dict[str, object]:
    """Look up an order by its number."""
    if order not in ORDERS:
        raise ToolError(f"There is no order {order}.")
    return ORDERS[order]


@tool(effect="write", resource="order")
def refund(order: str, cents: int, ctx: ToolContext) -> str:
    """Refund some or all of an order."""
    with BANK.open("a") as bank:
        bank.write(f"{ctx.idempotency_key} paid {cents} cents for order {order}\n")
    time.sleep(float(os.environ.get("BANK_SECONDS", "0")))  # The money has moved, and the receipt is on its way.
    return f"Refunded {cents} cents."


@refund.reconcile
def ask_the_bank(order: str, cents: int, ctx: ToolContext) -> object:
    paid = BANK.exists() and ctx.idempotency_key in BANK.read_text()
    return f"Refunded {cents} cents, as the bank confirms." if paid else NOT_DONE
