"""The history that a client sends with every request. A run stores only the turns that an earlier run lacks."""

from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

from roundel_contracts.conversation import SharedTurns, Turn
from roundel_contracts.events.run import RunStarted, RunSucceeded
from roundel_core.agent.conversation import History
from roundel_core.kernel.progress import ENDINGS
from roundel_store import eraser
from roundel_store.log import Log, Stream
from roundel_values.digits import encode
from roundel_values.json_values import as_text

_MAX_LINKS = 1000
"""The longest chain of runs that share turns. The next run stores its whole history, which bounds a load."""
_MAX_TURNS = 20_000
_CACHE_SIZE = 256
_ERASED_TURN = Turn(role="user", content="[Earlier messages of this conversation are no longer stored.]")


class _Transcript(NamedTuple):
    """A run's history, its input and, if it succeeded, its answer. A turn that was erased is None."""

    turns: tuple[Turn | None, ...] = ()
    links: int = 0
    missing: str = ""
    """The id of the run whose turns were erased."""


class ClientHistories:
    """Splits a history into a run's own turns and those that it shares with an earlier run, and joins them again."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._cache: OrderedDict[tuple[str, str], _Transcript] = OrderedDict()
        self._valid_for = 0, 0
        """The epoch and the count of erasures under which the cache was filled."""

    async def without_repeats(self, workspace: str, start: RunStarted, earlier: str | None) -> RunStarted:
        """Return `start` without the turns that equal those of `earlier`, a guess at the conversation's last run."""
        if not (earlier and start.history) or len(start.history) > _MAX_TURNS:
            return start
        known = await self._transcript(workspace, earlier)
        own, spans = _split(start.history, known.turns)
        if not spans or known.links >= _MAX_LINKS:
            return start
        return start.model_copy(update={"history": own, "shares": SharedTurns(run=earlier, spans=spans)})

    async def whole(self, workspace: str, start: RunStarted) -> History:
        """Return the client's whole history.

        It is empty if `start` has all turns, or is a fork, which inherits them.
        """
        if not start.shares or start.forked_from:
            return History()
        known = await self._transcript(workspace, start.shares.run)
        turns = _join(start, known.turns)
        left = tuple(turn or _ERASED_TURN for nth, turn in enumerate(turns) if turn or not nth or turns[nth - 1])
        return History(turns=left, missing=None if all(turns) else known.missing or start.shares.run)

    async def _transcript(self, workspace: str, id: str) -> _Transcript:
        valid_for = self._log.epoch, (await self._log.cursor(eraser.COUNTER))[0]
        if valid_for != self._valid_for:
            self._valid_for, self._cache = valid_for, OrderedDict()
        cache, unread, link = self._cache, list[tuple[RunStarted, list[Turn], bool]](), id
        while (workspace, link) not in cache and len(unread) < _MAX_LINKS:
            if not (found := await self._read(workspace, link)):
                break
            unread.append(found)
            link = found[0].shares.run if found[0].shares else ""
        transcript = cache.get((workspace, link), _Transcript(missing=link))
        for start, added, _ in reversed(unread):
            transcript = transcript._replace(
                turns=(*_join(start, transcript.turns), *added), links=transcript.links + 1
            )
        if unread and unread[0][2]:
            cache[workspace, id] = transcript
            if len(cache) > _CACHE_SIZE:
                cache.popitem(last=False)
        return transcript

    async def _read(self, workspace: str, id: str) -> tuple[RunStarted, list[Turn], bool] | None:
        """A run's start, the turns that it added, and whether it has ended. None if it is erased, or not here."""
        if not id or not (seq := (await self._log.stream_head(Stream(workspace, id))).seq):
            return None
        (first,), (last,) = await self._log.read_each([(id, 1)]), await self._log.read_each([(id, seq)])
        if not (first.payload and last.payload):
            return None
        start = RunStarted.from_bytes(first.payload)
        added = [Turn(role="user", content=start.input)]
        if last.type == RunSucceeded.TYPE:
            added.append(Turn(role="assistant", content=as_text(RunSucceeded.from_bytes(last.payload).output)))
        return start, added, last.type in ENDINGS


def _split(
    turns: Sequence[Turn], known: Sequence[Turn | None]
) -> tuple[tuple[Turn, ...], tuple[tuple[int, int, int], ...]]:
    """Return the turns that are not among the known ones, and the `SharedTurns.spans` of the others."""
    places: dict[bytes, list[int]] = {}
    for nth, each in enumerate(known[:_MAX_TURNS]):
        places.setdefault(encode(each), []).append(nth)
    own, spans, cursor = list[Turn](), list[tuple[int, int, int]](), 0
    for turn in turns:
        equal = places.get(encode(turn), [])
        if (nth := bisect_left(equal, cursor)) == len(equal):
            own.append(turn)
            continue
        goes_on = spans and spans[-1][0] == len(own) and equal[nth] == cursor
        first, cursor = spans.pop()[1] if goes_on else equal[nth], equal[nth] + 1
        spans.append((len(own), first, cursor))
    return tuple(own), tuple(spans)


def _join(start: RunStarted, known: Sequence[Turn | None]) -> list[Turn | None]:
    """Undo `_split`. An imported run's spans are untrusted, so none may take a turn twice."""
    own, turns, taken, cursor = start.history or (), list[Turn | None](), 0, 0
    for after, first, stop in start.shares.spans if start.shares else ():
        turns += own[taken:after]
        turns += (known[nth] if nth < len(known) else None for nth in range(max(first, cursor), min(stop, _MAX_TURNS)))
        taken, cursor = max(taken, after), max(cursor, stop)
    return [*turns, *own[taken:]]
