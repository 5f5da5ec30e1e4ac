import os
import time
from pathlib import Path

from roundel import ToolError, tool


@tool(effect="read")
def look_up(order: str) -> dict[str, object]:
    """Look up an order."""
    return {"order": order, "note": "nul\0 é 😀"}


@tool(effect="read")
def filler(size: int) -> str:
    """Give so many letters."""
    return "x" * size


@tool(effect="read")
def wait_for(gate: str) -> None:
    """Wait until a gate is opened."""
    while not (Path(os.environ["LEDGER"]) / f"gate-{gate}").exists():
        time.sleep(0.05)


@tool(effect="write")
def refund(order: str, cents: int) -> str:
    """Refund an order."""
    with (Path(os.environ["LEDGER"]) / "refunds.log").open("a") as log:
        log.write(f"{order} {cents}\n")
    return f"Refunded {cents}."


@tool(effect="write")
def book(what: str) -> str:
    """Book something."""
    return f"booking-{what}"


@book.compensate
def cancel_booking(what: str) -> None:
    if what == "ferry":
        raise ToolError("A ferry cannot be cancelled.")
