"""Which seeds a simulation plays."""

import os


def chosen_seeds(usual):
    """The seeds that `SEEDS` names, such as `7` or `1-50000`, or else the usual ones."""
    first, _, last = os.environ.get("SEEDS", "").partition("-")
    return range(int(first), int(last or first) + 1) if first else usual
