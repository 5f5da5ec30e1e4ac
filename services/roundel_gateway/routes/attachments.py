"""The bytes of attachments."""

import re
from typing import Any

from fastapi import APIRouter, Response

from roundel_core.error_messages import not_found
from roundel_gateway.dependencies import Viewer
from roundel_store import attachments
from roundel_values.attachments import UNKNOWN_TYPE

router = APIRouter(prefix="/v1/attachments", tags=["runs"])

_BYTES: dict[str, Any] = {"content": {UNKNOWN_TYPE: {"schema": {"type": "string", "format": "binary"}}}}
_HEADERS = {"Content-Disposition": "attachment", "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
"""Headers that stop a browser from rendering an attachment, which anyone may have written, as a gateway page."""


@router.get("/{sha256}", response_class=Response, responses={200: _BYTES})
async def get_attachment(ctx: Viewer, sha256: str) -> Response:
    """Download an image or a file, by the hash at the end of its `attachment:` URL."""
    digests = re.findall(r"\A[0-9a-f]{64}\Z", sha256)
    if not (found := await attachments.get(ctx.runtime.database, ctx.workspace, digests)):
        raise not_found("attachment", sha256)
    return Response(found[sha256], media_type=UNKNOWN_TYPE, headers=_HEADERS)
