"""How a reply's pieces become deltas on the bus."""

import asyncio
from types import SimpleNamespace

from roundel_contracts.conversation import Delta
from roundel_contracts.redaction import Redaction
from roundel_models.pool import ModelExchange
from roundel_orchestrator.effects.deltas import DeltaPublisher


async def test_pieces_that_arrive_together_go_as_one_delta_but_never_across_a_withdrawal():
    told, exchange = [], ModelExchange(SimpleNamespace(purpose="turn"), 3, 0)
    bus = SimpleNamespace(tell=lambda subject, body: told.append(Delta.from_bytes(body)))
    deltas = DeltaPublisher(bus, "subject", "step", exchange, Redaction())
    for together in (["A", "b"], ["c", None, "D", "e"], ["f"]):
        for piece in together:
            exchange.revision += piece is None
            deltas.publish(piece or "")
        await asyncio.sleep(0)
    assert [(it.revision, it.offset, it.text) for it in told] == [(0, 0, "Ab"), (0, 2, "c"), (1, 0, "De"), (1, 2, "f")]
