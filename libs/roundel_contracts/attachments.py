"""An attachment as a part of a message."""

import re
from typing import Literal

from roundel_contracts.base import Contract, omit_empty
from roundel_values.attachments import PDF


class Attachment(Contract):
    """An image or a file in a message."""

    type: Literal["image", "file"]
    url: str
    """An `attachment:` reference, an https URL or a `data:` URL. Providers get a reference's data instead."""
    name: str = omit_empty("")
    at: int = omit_empty(0)
    """The attachment's offset in the message's text, in characters."""
    label: str = omit_empty("")
    """The text that a model reads just before the attachment."""

    @property
    def media_type(self) -> str:
        """The attachment's media type. A file at an https URL is assumed to be a PDF."""
        if self.url.startswith("https://"):
            return "image/*" if self.type == "image" else PDF
        return re.split("[;,]", self.url[:250].partition(":")[2], maxsplit=1)[0].lower()

    @property
    def form(self) -> Literal["image", "pdf", "text"] | None:
        """The form in which a model can read the attachment, or None if there is none."""
        media_type = self.media_type
        if media_type.startswith("text/") or media_type.endswith(("json", "/xml", "+xml", "yaml")):
            return "text"
        return "image" if media_type.startswith("image/") else "pdf" if media_type == PDF else None
