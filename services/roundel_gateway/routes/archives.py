"""Reads a bundle's archive from a request body, for the plugin and marketplace routes."""

import asyncio
from base64 import b64encode
from typing import Any

from fastapi import Request
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException

from roundel_contracts.plugins import MAX_BUNDLE_BYTES
from roundel_contracts.problems import Refused
from roundel_contracts.requests.plugins import Archive

_BINARY = {"schema": {"type": "string", "format": "binary"}}
_FORM = {"schema": {"type": "object", "properties": {"file": _BINARY["schema"]}}}

ARCHIVE_RESPONSE: dict[int | str, dict[str, Any]] = {200: {"content": {"application/gzip": _BINARY}}}
ARCHIVE_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/gzip": _BINARY, "application/zip": _BINARY, "multipart/form-data": _FORM},
    }
}


async def archive_of(request: Request) -> Archive:
    kind, content = request.headers.get("content-type", "").lower(), b""
    if kind.startswith("multipart/"):
        try:
            async with request.form(max_files=1) as form:
                files = [each for each in form.values() if isinstance(each, UploadFile)]
                content = await files[0].read() if files else b""
        except HTTPException as error:
            raise Refused(400, "malformed_form", f"The form cannot be read: {error.detail}") from None
    elif kind != "application/json":
        content = await request.body()
    if not content:
        raise Refused(422, "invalid_request", "Send a .tar.gz or a .zip: as application/gzip or zip, or a form's file.")
    if len(content) > MAX_BUNDLE_BYTES:
        raise Refused(413, "body_too_large", f"A bundle may have {MAX_BUNDLE_BYTES >> 20} MiB. Leave something out.")
    return Archive(base64=(await asyncio.to_thread(b64encode, content)).decode())
