"""An attachment as a part of a message."""

import re
from typing import Literal

from roundel_contracts.base import Contract, omit_empty
from roundel_values.attachments import PDF


class Attachment(Contract):
    """An image or a file in a message."""

    type: Literal["image", "file"]
    url: str
    """An `attachment:` reference, an https URL or a `data:` URL. A provider is given no reference, but the data."""
    name: str = omit_empty("")
    at: int = omit_empty(0)
    """How many characters of the message's text come before it."""
    label: str = omit_empty("")
    """What a model reads just before it."""

    @property
    def media_type(self) -> str:
        """What an https URL holds is not known, so a file there is taken for a PDF."""
        if self.url.startswith("https://"):
            return "image/*" if self.type == "image" else PDF
        return re.split("[;,]", self.url[:250].partition(":")[2], maxsplit=1)[0].lower()

    @property
    def form(self) -> Literal["image", "pdf", "text"] | None:
        """How a model can be shown it, if at all."""
        media_type = self.media_type
        if media_type.startswith("text/") or media_type.endswith(("json", "/xml", "+xml", "yaml")):
            return "text"
        return "image" if media_type.startswith("image/") else "pdf" if media_type == PDF else None
