"""PDF, cited by its pages."""

import re

import pypdfium2
from pypdfium2 import raw

from roundel_memory.reading.chunks import Block, Chunk, Read, Unreadable, one_line, pack

_HYPHEN_AT_A_BREAK = re.compile("[\x02\ufffe]\n?")
"""How PDFium marks one."""
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})


def read_pdf(content: bytes) -> Read:
    chunks: list[Chunk] = []
    pictures: list[int] = []
    try:
        document = pypdfium2.PdfDocument(content)
        for number, page in enumerate(document, 1):
            text = page.get_textpage().get_text_range().replace("\r\n", "\n")
            text = _HYPHEN_AT_A_BREAK.sub("", text).translate(_LIGATURES)
            chunks += pack([Block(text, number)], "page")
            if not text.strip() and any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])):
                pictures.append(number)
            page.close()
        title = document.get_metadata_value("Title")
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Unreadable("It is encrypted. Save a copy without the password.") from None
        raise Unreadable("It is corrupt, or not a PDF. Export or download it again.") from None
    if pictures and not chunks:
        raise Unreadable("It is scanned: its pages are pictures with no text. Run it through OCR first.")
    listed = ", ".join(map(str, pictures[:20])) + (", …" if pictures[20:] else "")
    return Read(one_line(title), tuple(chunks), listed and f"Scanned pages were left out: {listed}. They need OCR.")
