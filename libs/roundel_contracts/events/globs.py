"""Globs of event types, as filters and webhooks take them."""

import re
from fnmatch import fnmatchcase

from roundel_contracts.events.payload import PAYLOADS
from roundel_contracts.problems import unknown


def unknown_type(glob: str) -> str | None:
    """What to say if it matches no type. A misspelt one would otherwise look as if nothing had happened."""
    if re.fullmatch(r"[a-z_.*]+", glob) and any(fnmatchcase(type, glob) for type in PAYLOADS):
        return None
    families = {f"{type.partition('.')[0]}.*" for type in PAYLOADS}
    return unknown("event type", glob, [*PAYLOADS, *families] if "." in glob else families)
