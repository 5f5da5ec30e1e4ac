import os
from pathlib import Path

from roundel import UnknownOutcome, tool

LEDGER = Path(os.environ["LEDGER"]) / "payments.log"


def record(to):
    with LEDGER.open("a") as ledger:
        ledger.write(f"{to}\n")
    return f"Paid {to}."


@tool
def pay(to: str, cents: int = 100) -> str:
    """Pay somebody, once a person has approved."""
    return record(to)


@tool
def tip(to: str) -> str:
    """Pay somebody, with no approval."""
    return record(to)


@tip.compensate
def take_back(to: str) -> None:
    record(f"back-{to}")


@tool
def wire(to: str) -> str:
    """Pay somebody, and never hear back."""
    record(to)
    raise UnknownOutcome("The bank hung up.")


@tool(effect="read")
def echo(text: str) -> str:
    """Give the text back."""
    return text


@tool(effect="read")
def audit() -> str:
    """Look at the books, once a person has approved."""
    return "In order."


@tool(effect="read")
def count(prefix: str) -> int:
    """Count the payees whose names begin so."""
    return sum(line.startswith(prefix) for line in LEDGER.read_text().splitlines())
