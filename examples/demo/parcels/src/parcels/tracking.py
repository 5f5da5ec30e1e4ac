"""Where a parcel is."""

import asyncio
from collections.abc import Awaitable, Callable

FINAL = ("delivered", "returned")


def is_tracking_code(code: str) -> bool:
    """Whether it has the form of the postal union's codes, such as RR123456785NL."""
    return len(code) == 13 and code[:2].isalpha() and code[2:11].isdigit() and code[11:].isalpha()


async def follow(code: str, ask: Callable[[str], Awaitable[str]], seconds: float = 60) -> list[str]:
    history = [await ask(code)]
    while history[-1] not in FINAL:
        await asyncio.sleep(seconds)
        if (status := await ask(code)) != history[-1]:
            history.append(status)
    return history
