"""Attachments: finding them in JSON values, and the URLs that hold or refer to their bytes."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple, Self
from urllib.parse import unquote_to_bytes

PDF = "application/pdf"
UNKNOWN_TYPE = "application/octet-stream"
SCHEME = "attachment:"

_MEDIA_TYPE = r"[a-z0-9.+_-]{1,60}/[a-z0-9.+_-]{1,120}"
REFERENCE = re.compile(
    rf"{SCHEME}({_MEDIA_TYPE});size=([0-9]{{1,12}})(?:;pages=([0-9]{{1,7}}))?;sha256=([0-9a-f]{{64}})"
)
_BEFORE_A_URL = "\"'(="
REFERENCE_AS_URL = re.compile(rf"(?<![^{_BEFORE_A_URL}]){REFERENCE.pattern}|<{REFERENCE.pattern}>")
"""A reference that stands for its `data:` URL, and is not only mentioned.

It begins a string, is where HTML, Markdown or JSON has a URL, or is in angle brackets, which go with it.
"""
_REFERENCE_IN_BYTES = re.compile(REFERENCE.pattern.encode())
_DATA_URL = re.compile(r"data:([^,;]{0,200})((?:;[^,;]{0,300}){0,10}),", re.IGNORECASE)
_BARE = re.compile(
    r"data:(?:image/(?:png|jpe?g|gif|webp)|application/pdf)(?:;[\w.%-]{1,40}=[^,;]{1,200}){0,5};base64,"
    r"(?:[\w+/-]{4})++(?:[\w+/-]{2}(?:==)?|[\w+/-]{3}=?)?+",
    re.ASCII,
)
_IMAGES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF.{4}WEBP",
}
_URL_SAFE = bytes.maketrans(b"-_", b"+/")


class BadAttachment(ValueError):
    """An attachment cannot be read, or is not there."""


class AttachmentContent(NamedTuple):
    """An attachment's bytes and media type."""

    media_type: str
    data: bytes

    @classmethod
    def of(cls, data: bytes, declared: str = "") -> Self:
        """The content with the media type that its bytes show, if any. Providers refuse a mislabelled image."""
        declared = declared.strip().lower().replace("image/jpg", "image/jpeg")
        declared = declared if re.fullmatch(_MEDIA_TYPE, declared) else UNKNOWN_TYPE
        for media_type, start in _IMAGES.items():
            if re.match(start, data, re.DOTALL):
                return cls(media_type, data)
        return cls(PDF if data.startswith(b"%PDF-") and not declared.startswith("image/") else declared, data)

    @classmethod
    def from_url(cls, url: str) -> Self:
        """Read a `data:` URL. Raises `BadAttachment`."""
        if not (header := _DATA_URL.match(url)):
            raise BadAttachment("its url is not of the form data:TYPE;base64,DATA")
        data = unquote_to_bytes(url[header.end() :])
        if header[2].lower().endswith(";base64"):
            data = data.translate(_URL_SAFE, b" \t\r\n").rstrip(b"=")
            try:
                data = b64decode(data + b"=" * (-len(data) % 4), validate=True)
            except ValueError:
                raise BadAttachment("the data in its url is not base64") from None
        if not data:
            raise BadAttachment("it is empty")
        return cls.of(data, header[1])

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{b64encode(self.data).decode()}"


class AttachmentRef(NamedTuple):
    """The reference to a stored attachment in the log. It has all that the core needs, so nothing is looked up."""

    media_type: str
    size: int
    pages: int
    """The number of pages of a PDF, and otherwise zero."""
    sha256: str

    @classmethod
    def to(cls, content: AttachmentContent, pages: int = 0) -> Self:
        return cls(content.media_type, len(content.data), pages, sha256(content.data).hexdigest())

    @classmethod
    def from_url(cls, url: str) -> Self | None:
        found = REFERENCE.fullmatch(url)
        return cls(found[1], int(found[2]), int(found[3] or 0), found[4]) if found else None

    @property
    def url(self) -> str:
        pages = f";pages={self.pages}" if self.pages else ""
        return f"{SCHEME}{self.media_type};size={self.size}{pages};sha256={self.sha256}"


def is_attachment(value: Any) -> bool:
    """Whether a value is an attachment.

    Other systems also list files with `type` and `url`, so one with an https URL may have no other key but `name`.
    """
    if not (isinstance(value, dict) and isinstance(url := value.get("url"), str)):
        return False
    if value.get("type") not in ("image", "file"):
        return False
    if url.startswith("https://"):
        return value.keys() <= {"type", "url", "name"}
    return is_data_url(url) or url.startswith(SCHEME)


def is_data_url(url: str) -> bool:
    return url[:5].lower() == "data:"


def attachments_in(value: Any) -> list[dict[str, Any]]:
    """The attachments at any depth of a value, in their order."""
    found, waiting = [], [value]
    while waiting:
        if isinstance(item := waiting.pop(), dict):
            if is_attachment(item):
                found.append(item)
                continue
            item = item.values()
        elif not isinstance(item, (list, tuple)):
            continue
        waiting += [member for member in reversed(item) if member and isinstance(member, (dict, list, tuple))]
    return found


def bare_urls_in(value: Any) -> list[str]:
    """The strings at any depth that are a reference, or the `data:` URL of an image or a PDF, and nothing more."""
    urls = (text for text in strings_in(value) if text.startswith(("data:", SCHEME)))
    return [url for url in urls if REFERENCE.fullmatch(url) or _BARE.fullmatch(url)]


def strings_in(value: Any) -> Iterator[str]:
    """Yield the strings at any depth of a value, in their order, without the keys."""
    waiting = [value]
    while waiting:
        if isinstance(item := waiting.pop(), str):
            yield item
        elif isinstance(item, dict | list | tuple):
            waiting += reversed(item.values() if isinstance(item, dict) else item)


def with_attachments(value: Any, change: Callable[[dict[str, Any]], Any]) -> Any:
    """A copy of the value, with each attachment replaced by the result of `change`."""
    if isinstance(value, dict):
        if is_attachment(value):
            return change(value)
        return {key: with_attachments(item, change) for key, item in value.items()}
    return [with_attachments(item, change) for item in value] if isinstance(value, list | tuple) else value


def with_strings(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of the value, with each string except keys replaced by the result of `change`."""
    if isinstance(value, dict):
        return {key: with_strings(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def reference_after(before: str, reference: str) -> str:
    """Write a reference inside a longer text, so that it stands for its `data:` URL wherever that text is put."""
    return reference if before.endswith(tuple(_BEFORE_A_URL)) else f"<{reference}>"


def with_reference(text: str, url: str, reference: str) -> str:
    """Replace a `data:` URL in a text by its reference. `with_data_urls` is the reverse."""
    *before, rest = text.split(url)
    return reference if text == url else "".join(it + reference_after(it, reference) for it in before) + rest


def references_as_urls(value: Any) -> list[AttachmentRef]:
    """Find the references that stand for a `data:` URL, in the strings at any depth of a value."""
    urls = (found[0].strip("<>") for text in strings_in(value) for found in REFERENCE_AS_URL.finditer(text))
    return list(filter(None, map(AttachmentRef.from_url, urls)))


def with_data_urls(value: Any, urls: Mapping[str, str]) -> Any:
    """Copy a value, replacing each reference that stands for a `data:` URL by its entry in `urls`."""
    return with_strings(value, partial(REFERENCE_AS_URL.sub, lambda found: urls.get(found[0].strip("<>"), found[0])))


def digests_in(payload: bytes) -> set[str]:
    """The `sha256` of each reference in encoded JSON."""
    return {found[4].decode() for found in _REFERENCE_IN_BYTES.finditer(payload)}
