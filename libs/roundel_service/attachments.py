"""Moves attachments between a value's `data:` URLs and the store, which keeps each file once for each workspace."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from functools import partial
from secrets import token_hex
from typing import TypeVar

from pydantic_core import to_json

from roundel_contracts.base import Contract, Json
from roundel_contracts.conversation import Prompt
from roundel_contracts.problems import Refused, Unavailable
from roundel_models import attachments as prompts
from roundel_service.pdf_pages import count_pages
from roundel_service.thread_pool import run_in_thread
from roundel_store import attachments as stored_files
from roundel_store.database import Database
from roundel_values.attachments import (
    PDF,
    REFERENCE,
    SCHEME,
    AttachmentContent,
    AttachmentRef,
    BadAttachment,
    attachments_in,
    bare_urls_in,
    is_data_url,
    references_as_urls,
    strings_in,
    with_data_urls,
    with_strings,
)
from roundel_values.binary import embedded_urls, with_references
from roundel_values.json_values import is_larger_than
from roundel_values.pieces import LARGE_BYTES
from roundel_values.scrubber import Scrubber

C = TypeVar("C", bound=Contract)

MAX_ATTACHMENTS = 1000
"""The most attachments in one value."""
_CONCURRENT_PAGE_COUNTS = 4


def upload_holder() -> str:
    """Return a temporary holder id, which keeps a request's files until its commit holds them."""
    return f"upload_{token_hex(12)}"


@asynccontextmanager
async def released_after(database: Database, holder: str) -> AsyncIterator[None]:
    """Release `holder`'s files after the block, unless the block's commit may still go through."""
    settled = True
    try:
        yield
    except Unavailable:  # Its commit may yet come. `release_abandoned` sees to these.
        settled = False
        raise
    finally:
        if settled:
            await stored_files.release(database, [holder])


class Attachments:
    """Replaces attachments' bytes by references before a value is logged, and loads the bytes again."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._page_counters = asyncio.Semaphore(_CONCURRENT_PAGE_COUNTS)

    async def store(self, workspace: str, holder: str, value: Json, scrubber: Scrubber | None = None) -> Json:
        """Store the value's files under the stream `holder`, and return it with references. Raises `BadAttachment`."""
        inline = await asyncio.to_thread(_inline_files, value)
        if not inline:
            return value
        if len(inline) > MAX_ATTACHMENTS:
            raise BadAttachment(f"there are {len(inline)} attachments, and the limit is {MAX_ATTACHMENTS}")
        contents = await asyncio.to_thread(lambda: {url: _content_of(each, scrubber) for url, each in inline.items()})
        pages = await self._count_pages({url: it.data for url, it in contents.items() if it.media_type == PDF})
        references = await asyncio.to_thread(
            lambda: {url: AttachmentRef.to(content, pages.get(url, 0)) for url, content in contents.items()}
        )
        await stored_files.put(
            self._database, workspace, holder, {it.sha256: contents[url].data for url, it in references.items()}
        )
        urls = {url: reference.url for url, reference in references.items()}
        return await asyncio.to_thread(with_strings, value, partial(with_references, reference_of=urls.get))

    @asynccontextmanager
    async def store_for_request(self, workspace: str, request: C, *fields: str, check: bool = True) -> AsyncIterator[C]:
        """Yield the request with references in `fields`. The files outlast the block only if it commits them.

        With `check`, a reference that came with the request must be to an attachment that the workspace has.
        """
        values = [getattr(request, name) for name in fields]
        if not await run_in_thread(workspace, _has_files, values, only_if=is_larger_than(values, LARGE_BYTES)):
            yield request
            return
        async with released_after(self._database, holder := upload_holder()):
            values = await self._check_and_store(workspace, holder, values, check=check)
            changed = {
                name: tuple(value) if isinstance(getattr(request, name), tuple) else value
                for name, value in zip(fields, values, strict=True)
            }
            yield request.model_copy(update=changed)

    async def retain(self, workspace: str, holder: str, value: Json) -> Json:
        """Store the files of a definition or schedule until `holder` is released. Return the value with references."""
        if await run_in_thread(workspace, _has_files, value, only_if=is_larger_than(value, LARGE_BYTES)):
            value = await self._check_and_store(workspace, holder, value, check=True)
        if named := stored_files.held_for(to_json(value)):
            await stored_files.hold(self._database, workspace, holder, named)
            await stored_files.keep(self._database, holder)
        return value

    async def release(self, *holders: str) -> None:
        """Delete the files that were retained for these holders, unless something else holds them."""
        await stored_files.release(self._database, holders)

    async def inline(self, workspace: str, value: Json) -> Json:
        """Return the value with a `data:` URL for each reference whose file still exists, so that it is portable."""
        references = {each.url: each for each in references_as_urls(value)}
        contents = await stored_files.get(self._database, workspace, {each.sha256 for each in references.values()})
        urls = {
            url: AttachmentContent(it.media_type, contents[it.sha256]).url
            for url, it in references.items()
            if it.sha256 in contents
        }
        return with_data_urls(value, urls)

    async def read(self, workspace: str, references: Collection[AttachmentRef], most_bytes: int) -> dict[str, bytes]:
        """Return the files that still exist, by hash. Raises `BadAttachment` if together they exceed `most_bytes`."""
        digests = {each.sha256 for each in references}
        sizes = await stored_files.sizes(self._database, workspace, digests)
        if (size := sum(sizes.get(each.sha256, 0) for each in references)) > most_bytes:
            raise BadAttachment(f"its attachments have {size} bytes, and the limit is {most_bytes}")
        return await stored_files.get(self._database, workspace, digests)

    async def load_prompt(self, workspace: str, prompt: Prompt) -> Prompt:
        """Return the prompt with its files' bytes. Raises `Refused`, with the code of a model call's failure."""
        try:
            contents = await self.read(workspace, prompts.references_in(prompt), prompts.MAX_PROMPT_BYTES)
        except BadAttachment as error:
            raise prompts.too_large(error) from None
        return await asyncio.to_thread(prompts.with_contents, prompt, contents)

    async def release_abandoned(self) -> None:
        await stored_files.release_abandoned(self._database)

    async def _check_and_store(self, workspace: str, holder: str, value: Json, *, check: bool) -> Json:
        try:
            if check:
                urls = [each["url"] for each in attachments_in(value)]
                await self._require_stored(workspace, holder, [url for url in urls if url.startswith(SCHEME)])
            return await self.store(workspace, holder, value)
        except BadAttachment as error:
            raise Refused(422, "bad_attachment", f"The request is refused: {error}.") from None

    async def _require_stored(self, workspace: str, holder: str, urls: list[str]) -> None:
        references = {url: AttachmentRef.from_url(url) for url in urls}
        digests = [each.sha256 for each in references.values() if each]
        held = await stored_files.hold(self._database, workspace, holder, digests) if digests else set()
        for url, reference in references.items():
            if reference is None or reference.sha256 not in held:
                raise BadAttachment(f"this workspace has no {url[:300]!r}. Send the file itself")

    async def _count_pages(self, documents: dict[str, bytes]) -> dict[str, int]:
        if not documents:
            return {}
        async with self._page_counters:
            return dict(zip(documents, await count_pages(list(documents.values())), strict=True))


def _has_files(value: Json) -> bool:
    if any(REFERENCE.fullmatch(text) or ";base64," in text for text in strings_in(value)):
        return True
    return any(not each["url"].startswith("https:") for each in attachments_in(value))


def _inline_files(value: Json) -> dict[str, dict[str, Json]]:
    """Find the files whose bytes are in a value: each `data:` URL, with an attachment that has it."""
    urls = [text[start:end] for text in strings_in(value) for start, end in embedded_urls(text)]
    bare = {url: {"type": "file", "url": url} for url in (*urls, *filter(is_data_url, bare_urls_in(value)))}
    return bare | {each["url"]: each for each in attachments_in(value) if _holds_its_bytes(each["url"])}


def _holds_its_bytes(url: str) -> bool:
    """Whether a URL is a `data:` URL, and not a definition's template for one."""
    return is_data_url(url) and "${" not in url


def _content_of(attachment: dict[str, Json], scrubber: Scrubber | None) -> AttachmentContent:
    try:
        content = AttachmentContent.from_url(attachment["url"])
    except BadAttachment as error:
        name = f" {name[:100]!r}" if isinstance(name := attachment.get("name"), str) else ""
        raise BadAttachment(f"the attached {attachment['type']}{name} cannot be read, as {error}") from None
    if scrubber is None:
        return content
    text = scrubber.text(content.data.decode(errors="surrogateescape"))
    return AttachmentContent(content.media_type, text.encode(errors="surrogateescape"))
