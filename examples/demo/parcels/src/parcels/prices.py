"""What a parcel costs to send, in cents."""

from collections.abc import Iterable

from parcels.parcel import Parcel

HOME = "NL"
NEIGHBOURS = {"BE", "DE", "FR", "LU"}
MAX_GRAMS = 30_000


def price(parcel: Parcel, *, express: bool = False) -> int:
    """A base rate for the zone, and a rate for each kilogram begun."""
    if parcel.billed_grams > MAX_GRAMS:
        raise ValueError("That is freight, not a parcel.")
    if parcel.country == HOME:
        base, per_kilogram = 395, 40
    elif parcel.country in NEIGHBOURS:
        base, per_kilogram = 795, 90
    else:
        base, per_kilogram = 1495, 310
    cents = base + per_kilogram * -(-parcel.billed_grams // 1000)
    if express:
        cents *= 1.5
    return cents


def invoice(parcels: Iterable[Parcel]) -> list[int]:
    """The price of each."""
    lines = []
    for parcel in parcels:
        lines.append(price(parcel))
    return lines
