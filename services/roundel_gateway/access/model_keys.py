"""Tracks API keys that a model may hold. Such a key cannot approve anything or create keys.

Barring it only from its own call would not do: it could fork that call, or repeat it under `/v1`, and approve that.
"""

from roundel_contracts.access import RANK
from roundel_contracts.problems import Refused
from roundel_gateway.context import RequestContext
from roundel_store.statements import statements

SQL = statements(__file__)


async def mark(ctx: RequestContext) -> None:
    """Mark the key of an MCP or A2A request. An MCP client connects before its model can do anything."""
    if ctx.key is None:  # To restrict it, as other keys are, would lock the operator out.
        detail = "The admin key can approve any call, so it is not accepted over MCP or A2A, where a model may hold it."
        raise Refused(403, "model_key", f"{detail} Give the client its own key: `roundel keys create assistant`.")
    if RANK[ctx.key.role] >= RANK["member"]:
        await ctx.runtime.database.rows(SQL["note_model_key"], ctx.key.id)


async def is_model_key(ctx: RequestContext) -> bool:
    return ctx.key is not None and bool(await ctx.runtime.database.rows(SQL["model_key"], ctx.key.id))


def refusal(what: str) -> Refused:
    cause = f"This key has been used over MCP or A2A, so a model may hold it, and it cannot {what}."
    return Refused(403, "model_key", f"{cause} A person must do that, with a key or a sign-in of their own.")
