"""Stands for your shop, carrier, ledger and payment provider. Each write is a line in `journal.log`."""

from pathlib import Path
from typing import Any

from roundel import File, ToolContext, ToolError, tool

RECEIPTS = Path(__file__).parents[1] / "receipts"
ORDERS = {
    "ch_mug": {"item": "a mug", "cents": 1900, "delivery": "lost in transit"},
    "ch_desk": {"item": "a desk", "cents": 64900, "delivery": "lost in transit"},
    "ch_lamp": {"item": "a lamp", "cents": 4500, "delivery": "signed for by the customer"},
}


@tool(effect="read")
def find_order(charge: str) -> str:
    """What a charge paid for."""
    return "{item}, for {cents} cents".format_map(_order(charge))


@tool(effect="read")
def find_delivery(charge: str) -> str:
    """What the carrier says of a charge's parcel."""
    return str(_order(charge)["delivery"])


@tool(effect="read")
def find_receipt(charge: str) -> File:
    """The receipt of a charge, as a PDF."""
    _order(charge)
    return File(RECEIPTS / f"{charge}.pdf")


@tool
def post_entry(ctx: ToolContext, dispute: str, cents: int) -> None:
    """Book a dispute's refund in the ledger."""
    _record(ctx, f"booked {cents} for {dispute}")


@post_entry.compensate
def reverse_entry(ctx: ToolContext, dispute: str, cents: int) -> None:
    _record(ctx, f"booked {-cents} for {dispute}")


@tool
def refund(ctx: ToolContext, charge: str, cents: int) -> str:
    """Ask the provider to refund a charge, and give the refund's id. The provider calls back when it has ended."""
    if cents > (paid := _order(charge)["cents"]):
        raise ToolError(f"Only {paid} cents were paid.")
    _record(ctx, f"refunded {cents} of {charge}")
    return charge.replace("ch_", "re_")


@tool
def remind(ctx: ToolContext, message: str) -> None:
    """Tell the finance team."""
    _record(ctx, f"reminded: {message}")


def _order(charge: str) -> dict[str, Any]:
    if charge not in ORDERS:
        raise ToolError(f"No order was paid by {charge}.")
    return ORDERS[charge]


def _record(ctx: ToolContext, line: str) -> None:
    with ctx.path("journal.log", write=True).open("a") as journal:
        print(line, file=journal)
