"""Address labels."""

import subprocess

from parcels.parcel import Parcel


def label(parcel: Parcel) -> str:
    """The text on the box."""
    return f"{parcel.recipient.upper()}\n{parcel.country}\n{parcel.grams} g"


def print_label(parcel: Parcel, printer: str) -> None:
    """Send it to a label printer."""
    subprocess.run(f"echo '{label(parcel)}' | lp -d {printer}", shell=True, check=True)
