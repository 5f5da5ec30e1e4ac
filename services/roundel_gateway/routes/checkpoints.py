"""The signed checkpoints of the whole log."""

from fastapi import APIRouter, Response

from roundel_contracts.checkpoints import Checkpoint, CheckpointContents
from roundel_contracts.problems import Refused
from roundel_contracts.views import Page
from roundel_gateway.dependencies import AdminKey, After, reply

router = APIRouter(prefix="/v1/checkpoints", tags=["history"])


@router.get("", response_model=Page[CheckpointContents])
async def list_checkpoints(ctx: AdminKey, after: After = 0) -> Response:
    """List checkpoints with everything that an auditor needs to verify the log, but no event data.

    Needs the admin key.
    """
    if not after:
        await ctx.gateway.checkpoints.catch_up()
    return reply(await ctx.gateway.checkpoints.covers(after))


@router.get("/latest", response_model=Checkpoint)
async def latest_checkpoint(ctx: AdminKey) -> Response:
    """Get a checkpoint of the whole log as it is now, to store elsewhere. Needs the admin key."""
    await ctx.gateway.checkpoints.catch_up()
    if (checkpoint := await ctx.gateway.checkpoints.latest()) is None:
        raise Refused(404, "checkpoint_not_found", "Nothing is signed yet. Is ROUNDEL_SIGNING_KEY set for the gateway?")
    return reply(checkpoint)
