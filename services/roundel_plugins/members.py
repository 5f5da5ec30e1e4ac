"""For whom plugins no longer act: those who were removed from a workspace, or set below `member`."""

from roundel_contracts.access import RANK, person, stream_of
from roundel_contracts.events.workspace import KeyIssued, MemberRemoved, MemberSet
from roundel_contracts.problems import Refused
from roundel_contracts.records import Head
from roundel_store.log import Log, Stream

_MAX_REMEMBERED = 256


class Members:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._remembered: dict[str, tuple[Head, set[str]]] = {}

    async def require(self, workspace: str, *principals: str | None) -> None:
        """The stream's head is read each time, so that a change counts at once on every replica."""
        head = await self._log.stream_head(Stream(workspace, stream_of(workspace)))
        known = self._remembered.get(workspace)
        if known is None or known[0] != head:
            known = self._remembered[workspace] = head, await self._former(workspace)
            if len(self._remembered) > _MAX_REMEMBERED:
                del self._remembered[next(iter(self._remembered))]
        for principal in filter(None, principals):
            if person(principal) in known[1]:
                detail = f"The plugin acts for {principal}, who no longer has a member's rights in this workspace."
                raise Refused(403, "forbidden", f"{detail} A member can start or fork the run.")

    async def _former(self, workspace: str) -> set[str]:
        former = set[str]()
        async for records in self._log.pages(stream_of(workspace)):
            for data in (record.event().data for record in records if record.payload):
                if isinstance(data, MemberSet | KeyIssued) and RANK[data.role] >= RANK["member"]:
                    former.discard(person(data.principal))
                elif isinstance(data, MemberSet | MemberRemoved):
                    former.add(person(data.principal))
        return former
