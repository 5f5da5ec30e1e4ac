"""Keys that have been given to a model. Such a key approves nothing, since the model may be able to read it.

To bar it from its own call alone would not do: it could fork that, or make it again under `/v1`, and approve that.
"""

from roundel_contracts.access import RANK
from roundel_contracts.problems import Refused
from roundel_gateway.context import RequestContext
from roundel_store.statements import statements

SQL = statements(__file__)


async def note(ctx: RequestContext) -> None:
    """For each request over MCP or A2A. An MCP client connects before its model can do anything."""
    if ctx.key and RANK[ctx.key.role] >= RANK["member"]:
        await ctx.runtime.database.rows(SQL["note_model_key"], ctx.key.id)


async def is_model_key(ctx: RequestContext) -> bool:
    return ctx.key is not None and bool(await ctx.runtime.database.rows(SQL["model_key"], ctx.key.id))


def refusal(what: str) -> Refused:
    cause = f"This key has been used over MCP or A2A, so a model may hold it, and it cannot {what}."
    return Refused(403, "model_key", f"{cause} A person must do that, with a key or a sign-in of their own.")
