"""A queue in which workspaces take turns, as do the runs of each, so that none waits behind another's backlog."""

from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)
V = TypeVar("V")


class _Rotation(Generic[V]):
    """A round-robin order of names, the next one first. A newcomer goes ahead of the one that was served last."""

    def __init__(self) -> None:
        self.waiting: OrderedDict[str, V] = OrderedDict()
        self._last = ""

    def join(self, name: str, empty: V) -> V:
        if name not in self.waiting:
            self.waiting[name] = empty
            if self._last in self.waiting:
                self.waiting.move_to_end(self._last)
        return self.waiting[name]

    def note_turn(self, name: str) -> None:
        self._last = name
        self.waiting.move_to_end(name)


class FairQueue(Generic[T]):
    """A round-robin queue over workspaces and their runs. One run's items keep their order. The caller bounds it."""

    def __init__(self) -> None:
        self._workspaces: _Rotation[_Rotation[OrderedDict[T, None]]] = _Rotation()
        self._places: dict[T, tuple[str, str]] = {}
        self.sizes: Counter[str] = Counter()
        """How many items each workspace has."""

    def __len__(self) -> int:
        return len(self._places)

    def __contains__(self, item: T) -> bool:
        return item in self._places

    def add(self, workspace: str, run: str, item: T) -> None:
        self._workspaces.join(workspace, _Rotation()).join(run, OrderedDict())[item] = None
        self._places[item] = workspace, run
        self.sizes[workspace] += 1

    def pop(self) -> T:
        """Remove and return the next item. The queue must not be empty."""
        item = next(self.in_order(next(iter(self._workspaces.waiting))))
        self.take(item)
        return item

    def take(self, item: T) -> None:
        """Remove an item, and count that as its workspace's and its run's turn."""
        workspace, run = self._places[item]
        self._workspaces.note_turn(workspace)
        self._workspaces.waiting[workspace].note_turn(run)
        self.discard(item)

    def discard(self, item: T) -> None:
        """Remove an item, if it is here, at no cost to anybody's turn."""
        if item not in self._places:
            return
        workspace, run = self._places.pop(item)
        runs = self._workspaces.waiting[workspace].waiting
        del runs[run][item]
        self.sizes[workspace] -= 1
        if not runs[run]:
            del runs[run]
        if not runs:
            del self._workspaces.waiting[workspace], self.sizes[workspace]

    def workspaces(self) -> Iterator[str]:
        """Iterate over the workspaces that have items, in the order of their turns."""
        return iter(self._workspaces.waiting)

    def firsts(self, workspace: str) -> Iterator[tuple[str, T]]:
        """Each run of a workspace with its oldest item, in the order of their turns."""
        return ((run, next(iter(items))) for run, items in self._workspaces.waiting[workspace].waiting.items())

    def in_order(self, workspace: str) -> Iterator[T]:
        """A workspace's items, as they would be popped. The queue must not change meanwhile."""
        runs: Iterator[Iterator[T]] = map(iter, self._workspaces.waiting[workspace].waiting.values())
        while True:
            unfinished = []
            for items in runs:
                for item in items:
                    yield item
                    unfinished.append(items)
                    break
            if not unfinished:
                return
            runs = iter(unfinished)
