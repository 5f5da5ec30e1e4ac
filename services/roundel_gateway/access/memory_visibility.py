"""A person's own memories, such as their `preferences`, are shown only to them and to admins."""

from typing import TypeVar

from roundel_contracts.access import RANK, normalize_principal
from roundel_contracts.memories import PERSONAL_KINDS, Change, Memory
from roundel_contracts.views import Page
from roundel_gateway.context import RequestContext

Item = TypeVar("Item", Memory, Change)


def reader_of(ctx: RequestContext) -> str | None:
    """The principal whose personal memories the request may see, or None if it may see everybody's."""
    return None if RANK[ctx.caller.role] >= RANK["admin"] else ctx.caller.principal


def may_see(ctx: RequestContext, item: Memory | Change | None) -> bool:
    if isinstance(item, Change):
        return may_see(ctx, item.before) and may_see(ctx, item.after)
    reader = reader_of(ctx)
    return (
        item is None
        or reader is None
        or item.kind not in PERSONAL_KINDS
        or normalize_principal(item.owner) == normalize_principal(reader)
    )


def visible(ctx: RequestContext, page: Page[Item]) -> Page[Item]:
    return page.model_copy(update={"items": tuple(item for item in page.items if may_see(ctx, item))})
