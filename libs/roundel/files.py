"""`File`: an image or a file, for an input, a message, a tool's result or a tool's parameter."""

import mimetypes
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, field_validator, model_validator

from roundel_contracts.base import omit_empty
from roundel_values.attachments import UNKNOWN_TYPE, AttachmentContent, AttachmentRef, BadAttachment, is_data_url

_TYPES = mimetypes.MimeTypes()
"""Python's table of media types, and not the machine's, so that a file has the same type everywhere."""
for _suffix, _type in {".md": "text/markdown", ".yaml": "application/yaml", ".yml": "application/yaml"}.items():
    _TYPES.add_type(_type, _suffix)


class File(BaseModel):
    """An attached image or file. Give its url exactly as you were shown it."""

    model_config = ConfigDict(frozen=True)

    type: Literal["image", "file"]
    url: str
    name: str = omit_empty("")

    def __init__(self, path: str | PathLike[str] | None = None, /, **fields: Any) -> None:
        """Read the file at `path`, now. Or give the fields, as for an https URL."""
        if path is not None:
            fields = _fields(Path(path).read_bytes(), Path(path).name, None) | fields
        super().__init__(**fields)

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "", media_type: str | None = None) -> Self:
        """Make a file from bytes. With no `media_type`, the bytes and then the name say what it is."""
        return cls(**_fields(data, name, media_type))

    def read_bytes(self) -> bytes:
        """Return the bytes of a file that was made here or passed to a tool. For others, use `client.download`."""
        if not is_data_url(self.url):
            how = "client.download(file)" if AttachmentRef.from_url(self.url) else "an HTTP client"
            raise ValueError(f"The file's bytes are not here, but at {self.url[:300]}. Fetch them with {how}.")
        return AttachmentContent.from_url(self.url).data

    def __repr__(self) -> str:
        return f"File({self.name or self.type!r})"

    __str__ = __repr__

    @model_validator(mode="before")
    @classmethod
    def _from_a_url_alone(cls, given: object) -> object:
        if not isinstance(given, str):
            return given
        return {"type": "image" if given.partition(":")[2].startswith("image/") else "file", "url": given}

    @field_validator("url")
    @classmethod
    def _is_an_attachment(cls, url: str) -> str:
        if not (is_data_url(url) or url.startswith("https://") or AttachmentRef.from_url(url)):
            raise ValueError("Give an attachment's whole url, which begins with attachment:, https:// or data:.")
        return url


def _fields(data: bytes, name: str, media_type: str | None) -> dict[str, Any]:
    if not data:
        raise BadAttachment(f"The file {name!r} is empty.")
    guessed, _ = _TYPES.guess_type(f"file{Path(name).suffix}")
    content = AttachmentContent.of(data, media_type or "")
    if media_type is None and content.media_type == UNKNOWN_TYPE:
        content = AttachmentContent.of(data, guessed or "")
    return {"type": "image" if content.media_type.startswith("image/") else "file", "url": content.url, "name": name}
