"""Per-workspace limits on this gateway: concurrent requests, and requests per second."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from roundel_contracts.access import Limits
from roundel_contracts.problems import Refused
from roundel_gateway.access.store import AccessStore
from roundel_service.settings import Settings

_NO_LIMITS = Limits()


class Quotas:
    """A rate and concurrency limiter. It counts in memory, so a request costs no round trip."""

    def __init__(self, settings: Settings, access: AccessStore) -> None:
        self._settings = settings
        self._access = access
        self._limits: dict[str, Limits] = {}
        self._open: Counter[str] = Counter()
        self._paid_until: dict[str, float] = {}
        """The time at which each workspace's token bucket is full again."""

    async def refresh(self) -> None:
        self._limits = await self._access.limits()
        self._paid_until = {workspace: at for workspace, at in self._paid_until.items() if at > monotonic()}

    @contextmanager
    def slot(self, workspace: str, *, exempt: bool) -> Iterator[None]:
        if not exempt:
            self._admit(workspace)
        self._open[workspace] += 1
        try:
            yield
        finally:
            self._open[workspace] -= 1
            if not self._open[workspace]:
                del self._open[workspace]

    def _admit(self, workspace: str) -> None:
        own = self._limits.get(workspace, _NO_LIMITS)
        if self._open[workspace] >= (most := own.open_requests or self._settings.workspace_open_requests):
            raise _over("open_requests", most, own)
        if rate := own.requests_per_second or self._settings.workspace_requests_per_second:
            now = monotonic()
            owed = max(0, self._paid_until.get(workspace, now) - now)
            if owed * rate > rate - 1:
                raise _over("requests_per_second", rate, own)
            self._paid_until[workspace] = now + owed + 1 / rate


def _over(name: str, limit: int, own: Limits) -> Refused:
    source = name if getattr(own, name) else f"ROUNDEL_WORKSPACE_{name.upper()}"
    detail = f"The workspace's limit of {name.replace('_', ' ')} is {limit} ({source}). Try again shortly."
    return Refused(429, "workspace_limit", detail)
