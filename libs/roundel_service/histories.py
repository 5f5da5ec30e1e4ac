"""The conversation that a thread's runs have left, read back from their logs."""

from collections import OrderedDict

from pydantic_core import from_json

from roundel_core.agent.conversation import History
from roundel_core.run.state import Run
from roundel_core.run.threads import history_after
from roundel_core.timeline.replay import Replay
from roundel_store.log import PAGE_EVENTS, Log

_MAX_REMEMBERED = 256


class Histories:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._remembered: OrderedDict[tuple[int, str], History] = OrderedDict()

    def remember(self, run: Run, epoch: int) -> History:
        history = self._remembered[epoch, run.id] = history_after(run)
        if len(self._remembered) > _MAX_REMEMBERED:
            self._remembered.popitem(last=False)
        return history

    async def after(self, id: str | None) -> History:
        """Of a run that has ended, as all before it have. It reads back only to the last one that was summarised."""
        epoch, unread = self._log.epoch, []
        while id and (epoch, id) not in self._remembered:
            unread.append(id)
            id = await self._depends_on(id)
        history = self._remembered[epoch, id] if id else History()
        for each in reversed(unread):
            replay = Replay(each, history)
            async for records in self._log.pages(each):
                replay.take(records)
            history = self.remember(replay.run, epoch) if each == unread[0] else history_after(replay.run)
        return history

    async def _depends_on(self, id: str) -> str | None:
        (first, *later), _ = await self._log.read_entries(
            id, 0, PAGE_EVENTS, ["run.started", "context.compressed", "run.succeeded"], None
        )
        start = from_json(first["payload"])
        summarised = any(
            row["step"] == start["target"] and "inherited" not in from_json(row["payload"]) for row in later
        )
        summarised = summarised and later[-1]["type"] == "run.succeeded"
        return None if summarised else start.get("previous")
