"""A workflow's steps, as its code and its instance hold them."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Generator
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from roundel.workflows.loop import Branch
from roundel_contracts.activations import CommandKind, FrameworkAnswer
from roundel_contracts.base import Json
from roundel_contracts.conversation import Message, ToolSpec


class StepFuture(asyncio.Future[Any]):
    """A future that tells its workflow at once when it is cancelled. A callback would run after the code went on."""

    on_cancel: Callable[[], None]

    def cancel(self, msg: Any = None) -> bool:
        if cancelled := super().cancel(msg):
            self.on_cancel()
        return cancelled


@dataclass(frozen=True, slots=True)
class DurableToolCall:
    """One call of a `durable` agent's tool, as the worker carries it out."""

    spec: ToolSpec
    run: Callable[[dict[str, Json], bool], Awaitable[object]]
    """Calls the tool, given the arguments, which a person may have edited, and whether a person approved them."""
    validate: Callable[[dict[str, Json]], dict[str, Any]] | None = None
    """Converts the arguments as the tool would. If this is None, they must fit the tool's schema as they are."""
    asks: bool = False
    """True if the framework wants a person's approval, whatever the permissions allow."""
    allowed: bool = False
    """True if nobody is asked unless the permissions say so: for a graph's node, which no model chose."""


class DurablePrompt(NamedTuple):
    """A `durable` agent's prompt, in Roundel's provider-neutral form."""

    system: str
    tools: tuple[ToolSpec, ...]
    messages: tuple[Message, ...]

    @property
    def opening(self) -> str:
        return self.messages[0].text if self.messages else ""

    def texts(self) -> list[str]:
        return [self.system, *(message.text for message in self.messages)]


@dataclass(frozen=True, slots=True)
class DurableModelRequest:
    """One model request of a `durable` agent, as the worker carries it out."""

    run: Callable[[int | None, Callable[[str], None]], Awaitable[FrameworkAnswer]]
    """Makes the request, given the budgets' limit on output tokens and a callback for each chunk of text."""
    texts: Callable[[], list[str]] = list
    """Gives the instructions and messages that the request sends, but perhaps not those that were sent before."""


@dataclass(slots=True)
class OpenStep:
    """A step that the code has asked for, and whose ending it has not been given."""

    kind: CommandKind
    future: StepFuture
    branches: tuple[Branch, ...]
    function: Callable[[], Any] | None = None
    own: DurableToolCall | DurableModelRequest | None = None


@dataclass(slots=True)
class Refusal:
    """A review that was not approved, or a step that was cancelled and may hold one."""

    branches: tuple[Branch, ...]
    endings: int
    error: BaseException | None

    def guards(self, branches: tuple[Branch, ...]) -> bool:
        """True if the refusal blocks the writes of this task. A task that was already running concurrently is free."""
        apart = next((other for own, other in zip(self.branches, branches, strict=False) if own != other), None)
        return apart is None or apart.began >= self.endings


@dataclass(slots=True)
class Unawaited:
    """The steps that the code has made and not begun."""

    held: dict[int, tuple[str, str]] = field(default_factory=dict)
    """The kind and the line of each step that the code could still await."""
    dropped: str = ""
    """The line of a step that was garbage-collected without being awaited."""
    numbers: "count[int]" = field(default_factory=count)


class StepCoroutine(Coroutine[Any, Any, Any]):
    """A coroutine that tells its workflow if it is dropped without having been awaited."""

    def __init__(self, unawaited: Unawaited, coroutine: Coroutine[Any, Any, Any], kind: str, where: str) -> None:
        self._unawaited, self._coroutine, self._number = unawaited, coroutine, next(unawaited.numbers)
        unawaited.held[self._number] = kind, where

    def send(self, value: Any) -> Any:
        return self._begun().send(value)

    def throw(self, *error: Any) -> Any:
        return self._begun().throw(*error)

    def close(self) -> None:
        self._begun().close()

    def __await__(self) -> Generator[Any, None, Any]:
        return self._begun().__await__()

    def __hash__(self) -> int:
        return self._number

    def __del__(self) -> None:
        if forgotten := self._unawaited.held.get(self._number):
            self._unawaited.dropped = forgotten[1]
            self._coroutine.close()

    def _begun(self) -> Coroutine[Any, Any, Any]:
        self._unawaited.held.pop(self._number, None)
        return self._coroutine
