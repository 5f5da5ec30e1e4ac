"""DOCX, by way of HTML."""

import io
import zipfile

import mammoth

from roundel_memory.reading.chunks import Read, Unreadable
from roundel_memory.reading.web_pages import read_html

_MAX_XML_BYTES = 128 << 20
_STYLES = "p[style-name='Title'] => h1:fresh"
_COMPOUND_FILE = bytes.fromhex("d0cf11e0a1b11ae1")


def read_docx(content: bytes) -> Read:
    if content.startswith(_COMPOUND_FILE):
        if "EncryptedPackage".encode("utf-16-le") in content:
            raise Unreadable("It is encrypted. Save a copy without the password.")
        raise Unreadable("It is in Word's old .doc format. Save it as DOCX.")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            size = sum(part.file_size for part in archive.infolist() if part.filename.endswith((".xml", ".rels")))
        if size > _MAX_XML_BYTES:
            raise Unreadable(f"It unpacks to more than {_MAX_XML_BYTES >> 20} MiB. Split it.")
        html = mammoth.convert_to_html(
            io.BytesIO(content), style_map=_STYLES, include_embedded_style_map=False, convert_image=lambda _: []
        ).value
    except (Unreadable, MemoryError):
        raise
    except Exception as error:  # A damaged archive fails in as many ways as it has parts.
        raise Unreadable(f"It is corrupt, or not a DOCX file ({error}). Save it again from Word.") from None
    return read_html(html)
