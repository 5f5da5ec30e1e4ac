"""A circuit breaker for each server that the web tools call."""

from collections.abc import Awaitable, Callable
from functools import lru_cache
from time import monotonic

from roundel.tools import ToolError
from roundel_contracts.models import BreakerConfig
from roundel_core.circuit_breaker import Breaker
from roundel_outbound import FetchResult, HostUnreachable, ResponseError


async def call_with_breaker(
    server: str, config: BreakerConfig, ask: Callable[[], Awaitable[FetchResult]]
) -> FetchResult:
    breaker = _breaker(server, config)
    if not breaker.admits(monotonic()):
        raise ToolError("Nothing was sent. That server keeps failing, so its breaker is open. Try again later.")
    probe, worked = breaker.begin(), None
    try:
        answer = await ask()
        worked = answer.status < 500 and answer.status != 429
        return answer
    except (HostUnreachable, ResponseError):
        worked = False
        raise
    finally:
        breaker.end(probe, worked, monotonic())


@lru_cache(maxsize=1000)
def _breaker(server: str, config: BreakerConfig) -> Breaker:
    return Breaker(config)
