"""A large run as an answer. Each of its steps shows its own input, so the whole is never held in memory."""

import asyncio
from collections.abc import AsyncIterator, Callable

from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from roundel_contracts.views import RunView
from roundel_core.packed import Packed
from roundel_gateway.access.viewer_masks import mask_for_parts
from roundel_store.log import SLICE_EVENTS
from roundel_values.digits import NumberMarkers
from roundel_values.pieces import HUGE_BYTES

_LISTS = ("steps", "handoffs", "reviews")


def is_large(run: RunView) -> bool:
    shown = [*(step.input for step in run.steps), *(it for review in run.reviews for it in review.context.values())]
    return len(run.steps) > SLICE_EVENTS or Packed in map(type, shown)


class LargeRunResponse(StreamingResponse):
    def __init__(self, run: RunView, status: int) -> None:
        super().__init__((), status, media_type="application/json")
        self._run = run

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.body_iterator = _chunks(self._run, mask_for_parts(scope))
        await super().__call__(scope, receive, send)


async def _chunks(run: RunView, masked: Callable[[bytes], bytes]) -> AsyncIterator[bytes]:
    marks = NumberMarkers()
    rest = run.__pydantic_serializer__.to_json(run, exclude=set(_LISTS), context=marks)
    chunk = bytearray(masked(marks.resolve(rest))[:-1])
    for name in _LISTS:
        chunk += f',"{name}":['.encode()
        for nth, item in enumerate(getattr(run, name)):
            chunk += b"," if nth else b""
            chunk += masked(item.to_bytes())
            if len(chunk) > HUGE_BYTES:
                yield bytes(chunk)
                chunk.clear()
                await asyncio.sleep(0)
        chunk += b"]"
    yield bytes(chunk + b"}")
