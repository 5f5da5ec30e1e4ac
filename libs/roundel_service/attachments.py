"""Takes the attachments of a value into the store, and gives a prompt their bytes again."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from secrets import token_hex
from typing import TypeVar

from roundel_contracts.attachments import (
    PDF,
    SCHEME,
    BadAttachment,
    Content,
    Reference,
    attachments_in,
    is_data_url,
    with_attachments,
)
from roundel_contracts.base import Contract, Json
from roundel_contracts.conversation import Prompt
from roundel_contracts.problems import Refused, Unavailable
from roundel_contracts.scrubbing import Scrubber
from roundel_models import attachments as prompts
from roundel_service.pdf_pages import count_pages
from roundel_store import attachments as store
from roundel_store.database import Database

C = TypeVar("C", bound=Contract)

MAX_ATTACHMENTS = 1000
"""In one value."""
_COUNTERS = 4


class Attachments:
    """A value goes into the log with a reference in the place of each attachment's bytes."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._counters = asyncio.Semaphore(_COUNTERS)

    async def stored(self, workspace: str, holder: str, value: Json, scrubber: Scrubber | None = None) -> Json:
        """The value with references, whose attachments the stream `holder` now holds. Raises `BadAttachment`."""
        inline = {each["url"]: each for each in attachments_in(value) if is_data_url(each["url"])}
        if not inline:
            return value
        if len(inline) > MAX_ATTACHMENTS:
            raise BadAttachment(f"there are {len(inline)} attachments, and the limit is {MAX_ATTACHMENTS}")
        contents = await asyncio.to_thread(lambda: {url: _content_of(each, scrubber) for url, each in inline.items()})
        pages = await self._pages({url: it.data for url, it in contents.items() if it.media_type == PDF})
        references = await asyncio.to_thread(
            lambda: {url: Reference.to(content, pages.get(url, 0)) for url, content in contents.items()}
        )
        await store.put(
            self._database, workspace, holder, {it.sha256: contents[url].data for url, it in references.items()}
        )
        return with_attachments(
            value, lambda it: it | {"url": references[it["url"]].url} if it["url"] in inline else it
        )

    @asynccontextmanager
    async def taken_in(self, workspace: str, request: C, *fields: str, check: bool = True) -> AsyncIterator[C]:
        """The request with references in these fields. They are good in the block, and after if it commits them.

        With `check`, a reference that came with the request must be to an attachment that the workspace has.
        """
        value = {name: getattr(request, name) for name in fields}
        urls = [each["url"] for each in attachments_in(list(value.values())) if not each["url"].startswith("https:")]
        if not urls:
            yield request
            return
        holder, settled = f"upload_{token_hex(12)}", True
        try:
            try:
                if check:
                    await self._require(workspace, holder, [url for url in urls if url.startswith(SCHEME)])
                values = await self.stored(workspace, holder, list(value.values()))
            except BadAttachment as error:
                raise Refused(422, "bad_attachment", f"The request is refused: {error}.") from None
            yield request.model_copy(update=dict(zip(value, values, strict=True)))
        except Unavailable:  # Its commit may yet come. `release_abandoned` sees to these.
            settled = False
            raise
        finally:
            if settled:
                await store.release(self._database, [holder])

    async def contents(self, workspace: str, references: Collection[Reference], most_bytes: int) -> dict[str, bytes]:
        """By digest, without those that are gone. Raises `BadAttachment` if together they are too large."""
        digests = {each.sha256 for each in references}
        sizes = await store.sizes(self._database, workspace, digests)
        if (size := sum(sizes.get(each.sha256, 0) for each in references)) > most_bytes:
            raise BadAttachment(f"its attachments have {size} bytes, and the limit is {most_bytes}")
        return await store.get(self._database, workspace, digests)

    async def loaded(self, workspace: str, prompt: Prompt) -> Prompt:
        """The prompt as a provider is given it. Raises `Refused`, with the code of a model call's failure."""
        try:
            contents = await self.contents(workspace, prompts.references_in(prompt), prompts.MAX_PROMPT_BYTES)
        except BadAttachment as error:
            raise prompts.too_large(error) from None
        return await asyncio.to_thread(prompts.with_contents, prompt, contents)

    async def release_abandoned(self) -> None:
        await store.release_abandoned(self._database)

    async def _require(self, workspace: str, holder: str, urls: list[str]) -> None:
        references = {url: Reference.from_url(url) for url in urls}
        digests = [each.sha256 for each in references.values() if each]
        held = await store.hold(self._database, workspace, holder, digests) if digests else set()
        for url, reference in references.items():
            if reference is None or reference.sha256 not in held:
                raise BadAttachment(f"this workspace has no {url[:300]!r}. Send the file itself")

    async def _pages(self, documents: dict[str, bytes]) -> dict[str, int]:
        if not documents:
            return {}
        async with self._counters:
            return dict(zip(documents, await count_pages(list(documents.values())), strict=True))


def _content_of(attachment: dict[str, Json], scrubber: Scrubber | None) -> Content:
    try:
        content = Content.from_url(attachment["url"])
    except BadAttachment as error:
        name = f" {name[:100]!r}" if isinstance(name := attachment.get("name"), str) else ""
        raise BadAttachment(f"the attached {attachment['type']}{name} cannot be read, as {error}") from None
    if scrubber is None:
        return content
    text = scrubber.text(content.data.decode(errors="surrogateescape"))
    return Content(content.media_type, text.encode(errors="surrogateescape"))
