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
    if ctx.key and RANK[ctx.key.role] >= RANK["member"]:  # To restrict the admin key would lock the operator out.
        await ctx.runtime.database.rows(SQL["note_model_key"], ctx.key.id)


async def is_model_key(ctx: RequestContext) -> bool:
    return ctx.key is not None and bool(await ctx.runtime.database.rows(SQL["model_key"], ctx.key.id))


def refusal(what: str) -> Refused:
    cause = f"This key has been used over MCP or A2A, so a model may hold it, and it cannot {what}."
    return Refused(403, "model_key", f"{cause} A person must do that, with a key or a sign-in of their own.")
