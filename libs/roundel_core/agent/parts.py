"""Makes a message's text and attachments of values, so that no model is given a file's bytes as text."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from roundel_contracts.attachments import Attachment
from roundel_contracts.base import Json
from roundel_values.attachments import (
    PDF,
    REFERENCE,
    SCHEME,
    AttachmentContent,
    AttachmentRef,
    attachments_in,
    bare_urls_in,
    is_attachment,
    is_data_url,
    with_attachments,
)
from roundel_values.binary import LONGEST_ID, LONGEST_TOKEN, without_base64
from roundel_values.json_values import BadValue, as_text, parse, shorten

PAGE_BYTES = 6400
"""An image, or a page of a PDF, weighs as much as so many bytes of text."""

_MAY_HOLD_ONE = re.compile(r'"type":"(?:image|file|document)"')
_SHOWN = ("image/png", "image/jpeg", "image/gif", "image/webp", PDF)
_OBJECT_IN_TEXT = re.compile(r'\{(?:\s*+"(?:type|url|name)"\s*+:\s*+"(?:[^"\\]++|\\.)*+"\s*+,?){2,3}\s*+\}')
_ATTACHED = "(attached)"
_LEAST_PAGE_BYTES, _MOST_PAGES = 200, 1000


class Piece(NamedTuple):
    """Some text, and the attachments that follow it."""

    text: str
    attachments: tuple[Attachment, ...] = ()

    def after(self, heading: str) -> "Piece":
        return Piece(heading + self.text, self.attachments)


def pieces_of(content: Json) -> list[Piece]:
    """A list that holds attachments is text and attachments in turn. Anything else is shown as it is."""
    items = [content] if is_attachment(content) else content
    if not (isinstance(items, list) and any(map(is_attachment, items))):
        return [piece_of(content)]
    return [Piece("", piece_of(item).attachments) if is_attachment(item) else piece_of(text_of(item)) for item in items]


def text_of(item: Json) -> Json:
    return item["text"] if isinstance(item, dict) and item.keys() == {"type", "text"} else item


def output_of(value: Json) -> Piece:
    """Convert an earlier step's output, which may be a tool's result and so hold long ids."""
    return piece_of(value, LONGEST_ID)


def piece_of(value: Json, bare: int = LONGEST_TOKEN) -> Piece:
    """An attachment, a reference or base64 counts in text too: that is how a template or a model passes one on."""
    text, attachments = result_of(value)
    found = list(attachments)

    def note(written: re.Match[str]) -> str:
        with suppress(BadValue):
            if (piece := result_of(parse(written[0]))).attachments:
                found.extend(piece.attachments)
                return piece.text
        return written[0]

    text = _OBJECT_IN_TEXT.sub(note, text) if isinstance(value, str) and '"url"' in text else text
    found += [_at(each[0]) for each in REFERENCE.finditer(text)]
    taken: list[AttachmentContent] = []
    text = without_base64(text, bare=bare, taken=taken)
    found += [_at(each.url) for each in taken if each.media_type in _SHOWN]
    return Piece(text, _once(found)) if found else Piece(text)


def result_of(value: Json) -> Piece:
    """Convert a tool's result. Its text is untrusted, so only attachments and whole references become files."""
    text = as_text(value)
    bare = [_at(url) for url in bare_urls_in(value) if not is_data_url(url)] if SCHEME in text else []
    may_hold_one = not isinstance(value, str) and _MAY_HOLD_ONE.search(text)
    if not (may_hold_one and (found := attachments_in(value := _in_our_form(value)))):
        return Piece(text, _once(bare)) if bare else Piece(text)
    text = as_text(with_attachments(value, lambda it: it | {"url": _ATTACHED} if is_data_url(it["url"]) else it))
    return Piece(text, _once([*(_labelled(it["type"], it["url"], it.get("name")) for it in found), *bare]))


def joined(pieces: Iterable[Piece]) -> Piece:
    """The texts as paragraphs, and each attachment once, with its place among them."""
    texts, placed, length = [], [], -2
    for text, attachments in pieces:
        if text:
            texts.append(text)
            length += 2 + len(text)
        placed += [each.model_copy(update={"at": max(length, 0)}) for each in attachments]
    return Piece("\n\n".join(texts), _once(placed) if placed else ())


def weight_of(attachment: Attachment) -> int:
    """Return an attachment's size as bytes of text. A PDF that is not stored counts as one page."""
    stored = AttachmentRef.from_url(attachment.url)
    if attachment.form == "text":
        return len(attachment.label) + (stored.size if stored else len(attachment.url))
    return len(attachment.label) + PAGE_BYTES * bool(attachment.form) * max(1, stored.pages if stored else 1)


def unseen_pages(attachment: Attachment) -> int:
    """How many pages a PDF that is not stored may have, beyond the one that it weighs."""
    if attachment.form != "pdf" or AttachmentRef.from_url(attachment.url):
        return 0
    return len(attachment.url) // _LEAST_PAGE_BYTES if is_data_url(attachment.url) else _MOST_PAGES


def _at(url: str) -> Attachment:
    return _labelled("image" if url.partition(":")[2].startswith("image/") else "file", url, None)


def _labelled(type: str, url: str, name: Json) -> Attachment:
    """Prompts are rebuilt from the log with these labels, so their wording must never change."""
    name = shorten(name, 200) if isinstance(name, str) else ""
    where = "" if is_data_url(url) else f" To pass it on, give its url: {url}"
    if url.startswith("https://"):  # Which in text is only a link.
        where = f" To pass it on, give {as_text({'type': type, 'url': url})}"
    label = f"[Attached {type}{f' {name!r}' if name else ''}.{where}]"
    return Attachment(type=type, url=url, name=name, label=label)


def _once(attachments: Iterable[Attachment]) -> tuple[Attachment, ...]:
    first: dict[str, Attachment] = {}
    for each in attachments:
        first.setdefault(each.url, each)
    return tuple(first.values())


def _in_our_form(value: Json) -> Json:
    """Anthropic's and MCP's blocks hold bare base64, which nothing else would tell from text."""
    if isinstance(value, list | tuple):
        return [_in_our_form(item) for item in value]
    if not isinstance(value, dict):
        return value
    match value:
        case {"type": "image", "mimeType": str(kind), "data": str(data)}:
            return {"type": "image", "url": f"data:{kind};base64,{data}"}
        case {"type": "image" | "document", "source": {"type": "base64", "media_type": str(kind), "data": str(data)}}:
            return {"type": "image" if value["type"] == "image" else "file", "url": f"data:{kind};base64,{data}"}
    return {key: _in_our_form(item) for key, item in value.items()}
