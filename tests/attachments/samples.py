"""Images and PDFs, made on the spot. Each is unlike any other."""

import io
import os

from fpdf import FPDF
from PIL import Image

from roundel import File
from roundel_values.attachments import AttachmentContent, AttachmentRef


def picture(name="scan.png", side=8, format="PNG"):
    Image.frombytes("RGB", (side, side), os.urandom(3 * side * side)).save(content := io.BytesIO(), format)
    return File.from_bytes(content.getvalue(), name)


def pdf(name="receipt.pdf", pages=1):
    document = FPDF()
    document.set_title(os.urandom(8).hex())
    for _ in range(pages):
        document.add_page()
    return File.from_bytes(bytes(document.output()), name)


def stored(file, pages=0):
    """A file's attachment, as the log has it."""
    return file.model_dump() | {"url": AttachmentRef.to(AttachmentContent.from_url(file.url), pages).url}
