"""Documents, their collections, and search."""

import asyncio
import re
from base64 import b64encode
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Request, Response
from pydantic import ValidationError, ValidatorFunctionWrapHandler, WrapValidator, field_validator
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from roundel_contracts.base import Json, Name, StrictContract, with_hint
from roundel_contracts.documents import (
    DEFAULT_COLLECTION,
    DOCUMENT_ID_PATTERN,
    Collection,
    Document,
    Hits,
    Ingested,
    Metadata,
    NewDocuments,
    Search,
    WholeDocument,
    seconds_to_ingest,
)
from roundel_contracts.problems import Flaw, Refused
from roundel_contracts.requests import Request as BusRequest
from roundel_contracts.requests import documents as requests
from roundel_contracts.views import Page
from roundel_core.error_messages import explain, invalid, not_found
from roundel_gateway.context import RequestContext
from roundel_gateway.dependencies import (
    BAD_CURSOR_MESSAGE,
    NO_LISTENER_SECONDS,
    AfterName,
    Limit,
    Member,
    R,
    Viewer,
    ask,
    checked_id,
    reply,
)
from roundel_values.json_values import clean_text, parse

router = APIRouter(prefix="/v1", tags=["documents"])

_CURSOR = with_hint(r"^[^\x00]{0,500}$", BAD_CURSOR_MESSAGE)
AfterId = Annotated[str, Query(pattern=_CURSOR, description="The `next` of the page before.")]

_FORM = {
    "type": "object",
    "required": ["file"],
    "properties": {
        "file": {"type": "array", "items": {"type": "string", "format": "binary"}},
        "id": {"type": "array", "items": {"type": "string"}, "description": "Of each file. By default, its name."},
        "collection": {"type": "string", "default": DEFAULT_COLLECTION},
        "metadata": {"type": "string", "description": "A JSON object, for every file."},
    },
}


class _Fields(StrictContract):
    """The fields of an upload form, other than its files."""

    collection: Name = DEFAULT_COLLECTION
    id: tuple[str, ...] = ()
    metadata: Metadata = {}  # noqa: RUF012 - pydantic copies it

    @field_validator("metadata", mode="before")
    @classmethod
    def _as_json(cls, text: str) -> Json:
        return parse(text)


def _unless_files(body: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    return body if isinstance(body, bytes) else validate(body)


@router.post(
    "/documents",
    response_model=Ingested,
    openapi_extra={"requestBody": {"content": {"multipart/form-data": {"schema": _FORM}}}},
)
async def ingest_documents(
    ctx: Member, request: Request, new: Annotated[NewDocuments, WrapValidator(_unless_files), Body()]
) -> Response:
    """Add or replace documents, given as JSON or as files. They are searchable once this answers.

    One that cannot be read is `failed` in the answer, with the cause, and the others go in.
    The status is 200 even then, so check `ok`."""
    if isinstance(new, NewDocuments):
        command = requests.Ingest(caller=ctx.caller, collection=new.collection, documents=new.documents)
    else:
        command = await _from_form(ctx, request)
    return reply(await _ask(ctx, command, seconds_to_ingest(len(await request.body()), len(command.files))))


@router.get("/documents", response_model=Page[Document])
async def list_documents(
    ctx: Viewer, collection: Name = DEFAULT_COLLECTION, limit: Limit = 100, after: AfterId = ""
) -> Response:
    """List a collection's documents, by id."""
    query = requests.ListDocuments(workspace=ctx.workspace, collection=collection, limit=limit, after=after)
    return reply(await ask(ctx, query))


@router.get("/documents/{id:path}", response_model=WholeDocument)
async def get_document(ctx: Viewer, id: str, collection: Name = DEFAULT_COLLECTION) -> Response:
    """Get a document, with its passages."""
    return reply(await _ask(ctx, requests.GetDocument(workspace=ctx.workspace, collection=collection, id=_id(id))))


@router.delete("/documents/{id:path}", status_code=204)
async def delete_document(ctx: Member, id: str, collection: Name = DEFAULT_COLLECTION) -> None:
    """Delete a document from search, the graph and the vector store."""
    await _ask(ctx, requests.DeleteDocument(caller=ctx.caller, collection=collection, id=_id(id)))


@router.get("/collections", response_model=Page[Collection])
async def list_collections(ctx: Viewer, limit: Limit = 100, after: AfterName = "") -> Response:
    """List collections by name, each with its size and embedder."""
    return reply(await ask(ctx, requests.ListCollections(workspace=ctx.workspace, limit=limit, after=after)))


@router.delete("/collections/{name}", status_code=204)
async def delete_collection(ctx: Member, name: str) -> None:
    """Delete a collection and all its documents."""
    await _ask(ctx, requests.DeleteCollection(caller=ctx.caller, name=checked_id("collection", name)))


@router.post("/search", response_model=Hits)
async def search_documents(ctx: Viewer, search: Search) -> Response:
    """Find the passages that best match a query, each with its document and location."""
    return reply(await _ask(ctx, requests.SearchDocuments(workspace=ctx.workspace, search=search)))


async def _ask(ctx: RequestContext, request: BusRequest[R], seconds: float | None = None) -> R:
    """Ask the memory service with a long timeout, since it may have to load a model first."""
    timeout = seconds or ctx.runtime.settings.memory_seconds
    return await ctx.runtime.asker.ask(request, timeout=timeout, patience=NO_LISTENER_SECONDS)


async def _from_form(ctx: RequestContext, request: Request) -> requests.Ingest:
    try:
        form = await MultiPartParser(request.headers, request.stream()).parse()
    except (MultiPartException, ValueError) as error:
        detail = f"The body is no multipart form ({error}). Send JSON, or files as with `curl -F file=@NAME`."
        raise Refused(400, "malformed_form", detail) from None
    try:
        return await asyncio.to_thread(_command, ctx, form)
    finally:
        await form.close()


def _command(ctx: RequestContext, form: FormData) -> requests.Ingest:
    files = [value for _, value in form.multi_items() if isinstance(value, UploadFile)]
    if not files:
        raise invalid("invalid_request", [Flaw.at(("file",), "Send a file, as with `curl -F file=@NAME`.")])
    texts = {name: value for name, value in form.multi_items() if isinstance(value, str)}
    try:
        fields = _Fields.model_validate(texts | {"id": form.getlist("id")})
    except ValidationError as error:
        raise invalid("invalid_request", explain(error.errors(), _Fields)) from None
    if len(fields.id) not in (0, len(files)):
        raise invalid("invalid_request", [Flaw.at(("id",), "Give one for each file, in their order, or none.")])
    names = [clean_text(file.filename or "") for file in files]
    uploads = (
        requests.Upload(id=id, name=name, base64=b64encode(file.file.read()).decode(), metadata=fields.metadata)
        for id, name, file in zip(fields.id or names, names, files, strict=True)
    )
    return requests.Ingest(caller=ctx.caller, collection=fields.collection, files=tuple(uploads))


def _id(id: str) -> str:
    if not re.fullmatch(DOCUMENT_ID_PATTERN, id):
        raise not_found("document", id)
    return id
