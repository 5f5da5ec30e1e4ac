"""Parses PDF, whose chunks are cited by page."""

import ctypes
import re
from bisect import bisect
from collections.abc import Callable, Iterator
from functools import reduce
from math import inf
from typing import Any

import pypdfium2
from pypdfium2 import raw

from roundel_memory.parsers.chunks import Block, Chunk, ParsedFile, UnparsableFile, left_out_note, one_line, pack
from roundel_memory.parsers.pdf_tables import Box, Table, Word, find_tables, has_loose_rows
from roundel_memory.parsers.superscripts import END, LOWERED, RAISED, spell_out
from roundel_memory.parsers.tables import table_blocks

_HYPHEN_AT_A_BREAK = re.compile("[\x02\ufffe]\n?(\\d?)")
"""PDFium's mark for a hyphen at a line's end. Before a digit, as in `KX-10`, the hyphen is part of the word."""
_PIECE = re.compile(r"(\s+)|[A-Za-zÀ-\u04ff]{3,}|.", re.DOTALL)
"""White space, letters that are measured together, or one character."""
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})
_MAX_PATH_SEGMENTS = 20_000
"""A page with more path segments holds a drawing, whose lines are no table's borders."""
_LARGE_PICTURE = 0.05
"""The share of a page that a picture must cover to be reported. A smaller one is taken for a logo."""
_PUNCTUATION_WIDTH = 0.3
"""The width of a comma, with a margin, as a share of the text's height. A digit is wider."""
_BUTTONS = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)


def read_pdf(content: bytes) -> ParsedFile:
    chunks: list[Chunk] = []
    scanned: list[int] = []
    illustrated: list[int] = []
    loose: list[int] = []
    partly_struck: list[int] = []
    above: Table | None = None
    try:
        document = pypdfium2.PdfDocument(content)
        if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
            raise UnparsableFile("It is an XFA form, which only Adobe's programs show. Print it to a new PDF there.")
        if document.get_formtype() == raw.FORMTYPE_ACRO_FORM:
            document.init_forms()
        for number, page in enumerate(document, 1):
            words, rules = list(_words(page.get_textpage())), list(_rules(page))
            partly_struck += [number] * _mark_struck_out(words, [*rules, *_strike_annotations(page)])
            tables = find_tables(words, rules, above)
            above = tables[-1] if tables else None
            loose += [number] * has_loose_rows(words, tables)
            blocks = [*_blocks(words, tables), *(Block(line) for line in _annotation_texts(document, page))]
            chunks += pack((Block(each.text, number, header=each.header) for each in blocks), "page", between="\n")
            pictures = [each.get_bounds() for each in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])]
            large = _LARGE_PICTURE * page.get_width() * page.get_height()
            if pictures and not words:
                scanned.append(number)
            elif any((right - left) * (top - bottom) > large for left, bottom, right, top in pictures):
                illustrated.append(number)
            page.close()
        title = document.get_metadata_value("Title")
        missing = ["attached files"] if document.count_attachments() else []
        missing += ["the values of its XFA form"] if document.get_formtype() == raw.FORMTYPE_XFA_FOREGROUND else []
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise UnparsableFile("It is encrypted. Save a copy without the password.") from None
        raise UnparsableFile("It is corrupt, or not a PDF. Export or download it again.") from None
    if scanned and not chunks:
        raise UnparsableFile("It is scanned: its pages are pictures with no text. Run it through OCR first.")
    missing += [f"pictures on pages {_listed(illustrated)}"] if illustrated else []
    missing += [f"which columns some numbers stand in, on pages {_listed(loose)}"] if loose else []
    missing += [f"which parts of words are struck out, on pages {_listed(partly_struck)}"] if partly_struck else []
    note = f"Scanned pages were left out: {_listed(scanned)}. They need OCR. " if scanned else ""
    return ParsedFile(one_line(title), tuple(chunks), (note + left_out_note(missing)).strip())


def _listed(pages: list[int]) -> str:
    return ", ".join(map(str, pages[:20])) + (", …" if pages[20:] else "")


def _blocks(words: list[Word], tables: list[Table]) -> Iterator[Block]:
    """Yield a page's text and tables. Each table stands where its first word does."""
    starts = {min(table.words): table for table in tables}
    taken = {at for table in tables for at in table.words}
    prose: list[str] = []
    for at, word in enumerate(words):
        if table := starts.get(at):
            yield Block(_normalised("".join(prose)))
            yield from (Block(_normalised(it.text), header=_normalised(it.header)) for it in table_blocks(table.rows))
            prose = []
        elif at not in taken:
            prose += (word.space, word.text)
    yield Block(_normalised("".join(prose)))


def _normalised(text: str) -> str:
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("\r\n", "\n")
    return spell_out(_HYPHEN_AT_A_BREAK.sub(lambda found: found[1] and f"-{found[1]}", text).translate(_LIGATURES))


def _words(page: pypdfium2.PdfTextPage) -> Iterator[Word]:
    """Yield a page's words in its text's order. A superscript or subscript joins the word before it, between marks."""
    handle = page.raw
    word: Word | None = None
    base, base_index, script = Box(0, 0, 0, 0), 0, ""
    for index, space, piece, box in _pieces(page):
        height = base.height
        gap = (box.left - word.box.right) / height if word and word.text[-1] not in "\x02\ufffe" else inf
        is_small = -0.6 < gap < 0.15 and " " not in space and box.height < 0.9 * height
        was_script, script = script, _script(handle, index, base_index, base) if is_small else ""
        text = f"{script}{piece}{END}" if script else piece
        if word and -2 < gap < 1 and (not space or script or (was_script and -0.3 < gap < 0.15 and " " not in space)):
            word.text += text
            word.box = Box(word.box.left, word.box.bottom, max(box.right, word.box.right), word.box.top)
        else:
            if word:
                yield word
            word = Word(text, " " if was_script and " " in space else space, box)
        if not script:
            base, base_index = box, index
    if word:
        yield word


def _pieces(page: pypdfium2.PdfTextPage) -> Iterator[tuple[int, str, str, Box]]:
    """The index, preceding space, text and box of each character, or of letters that begin and end level."""
    handle, rectangle, space = page.raw, raw.FS_RECTF(), ""

    def box_of(index: int) -> Box:
        raw.FPDFText_GetLooseCharBox(handle, index, rectangle)
        return Box(rectangle.left, rectangle.bottom, rectangle.right, rectangle.top)

    codes = [raw.FPDFText_GetUnicode(handle, index) for index in range(page.count_chars())]
    for found in _PIECE.finditer("".join([chr(code) if code < 0x110000 else "\ufffd" for code in codes])):
        (start, end), text = found.span(), found[0]
        if found[1] or text == "\0":
            space += text.strip("\0")
            continue
        first = last = box_of(start)
        if end - start > 1:
            last = box_of(end - 1)
        if first.bottom == last.bottom and first.top == last.top and first.left <= last.left:
            yield start, space, text, Box(first.left, first.bottom, last.right, first.top)
        else:
            yield from ((at, space * (at == start), text[at - start], box_of(at)) for at in range(start, end))
        space = ""


def _script(handle: Any, index: int, base_index: int, base: Box) -> str:
    """Return `RAISED` or `LOWERED` if a small character is off the baseline of the ordinary one before it."""
    rise = (_baseline(handle, index) - _baseline(handle, base_index)) / base.height
    return (RAISED if rise > 0 else LOWERED) if 0.08 < abs(rise) < 0.9 else ""


def _baseline(handle: Any, index: int) -> float:
    x, y = ctypes.c_double(), ctypes.c_double()
    raw.FPDFText_GetCharOrigin(handle, index, x, y)
    return y.value


def _rules(page: pypdfium2.PdfPage) -> Iterator[Box]:
    """The straight lines that are drawn on the page, and the sides of its shaded boxes."""
    x, y, left = ctypes.c_float(), ctypes.c_float(), _MAX_PATH_SEGMENTS
    for path in page.get_objects([raw.FPDF_PAGEOBJ_PATH]):
        count, matrix, holder = raw.FPDFPath_CountSegments(path), path.get_matrix(), path.container
        if (left := left - count) < 0:
            return
        while holder is not None:
            matrix, holder = matrix.multiply(holder.get_matrix()), holder.container
        last = (0.0, 0.0)
        for segment in (raw.FPDFPath_GetPathSegment(path, nth) for nth in range(count)):
            raw.FPDFPathSegment_GetPoint(segment, x, y)
            point = matrix.on_point(x.value, y.value)
            if raw.FPDFPathSegment_GetType(segment) == raw.FPDF_SEGMENT_LINETO:
                yield Box(*map(min, last, point), *map(max, last, point))
            last = point


def _strike_annotations(page: pypdfium2.PdfPage) -> Iterator[Box]:
    """Yield the line through each stretch of text that somebody struck out in a PDF viewer."""
    quad = raw.FS_QUADPOINTSF()
    for nth in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, nth)
        if raw.FPDFAnnot_GetSubtype(annotation) == raw.FPDF_ANNOT_STRIKEOUT:
            for index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
                raw.FPDFAnnot_GetAttachmentPoints(annotation, index, quad)
                xs, middle = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1 + quad.y3) / 2
                yield Box(min(xs), middle, max(xs), middle)
        raw.FPDFPage_CloseAnnot(annotation)


def _mark_struck_out(words: list[Word], lines: list[Box]) -> bool:
    """Write each word that a line strikes out as `~~word~~`. Return True if a line strikes out only part of a word.

    A line that reaches well beyond the words that it crosses belongs to a chart or a table.
    """
    lines = [line for line in lines if line.height < 1]
    ordered = sorted(words if lines else (), key=lambda word: word.box.bottom)
    bottoms, tallest = [word.box.bottom for word in ordered], max((word.box.height for word in ordered), default=0)
    struck, partly = {}, []
    for line in lines:
        near = ordered[bisect(bottoms, line.bottom - tallest) : bisect(bottoms, line.bottom)]
        crossed = [word for word in near if _crosses(line, word.box)]
        if crossed and _covers(reduce(Box.around, (word.box for word in crossed)), line, crossed[0].box.height):
            for word in crossed:
                if _covers(line, word.box, _PUNCTUATION_WIDTH * word.box.height):
                    struck[id(word)] = word
                else:
                    partly.append(word)
    for word in struck.values():
        word.text = f"~~{word.text}~~"
    return any(id(word) not in struck for word in partly)


def _crosses(line: Box, word: Box) -> bool:
    overlap = min(line.right, word.right) - max(line.left, word.left)
    return 0.3 < (line.bottom - word.bottom) / word.height < 0.65 and overlap > _PUNCTUATION_WIDTH * word.height


def _covers(outer: Box, inner: Box, slack: float) -> bool:
    return outer.left - slack < inner.left and inner.right < outer.right + slack


def _annotation_texts(document: pypdfium2.PdfDocument, page: pypdfium2.PdfPage) -> Iterator[str]:
    """Yield a form's values with their fields' names, and typed annotations. Neither is in the page's own text."""
    form = document.formenv
    for nth in range(raw.FPDFPage_GetAnnotCount(page)):
        mark = raw.FPDFPage_GetAnnot(page, nth)
        kind = raw.FPDFAnnot_GetSubtype(mark)
        if raw.FPDFAnnot_GetFlags(mark) & raw.FPDF_ANNOT_FLAG_HIDDEN:
            pass
        elif kind == raw.FPDF_ANNOT_WIDGET and form:
            name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, mark)
            name = name or _string(raw.FPDFAnnot_GetFormFieldName, form, mark)
            value = _string(raw.FPDFAnnot_GetFormFieldValue, form, mark)
            if (field := raw.FPDFAnnot_GetFormFieldType(form, mark)) in _BUTTONS:
                unchecked = "[ ]" if field == raw.FPDF_FORMFIELD_CHECKBOX else ""
                value = f"[x] {value}" if raw.FPDFAnnot_IsChecked(form, mark) else unchecked
            if value and not raw.FPDFAnnot_GetFormFieldFlags(form, mark) & raw.FPDF_FORMFLAG_TEXT_PASSWORD:
                yield f"{name}: {value}"
        elif kind in (raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_TEXT):
            typed = _string(raw.FPDFAnnot_GetStringValue, mark, b"Contents")
            yield f"Comment: {typed}" if typed and kind == raw.FPDF_ANNOT_TEXT else typed
        raw.FPDFPage_CloseAnnot(mark)


def _string(getter: Callable[..., int], *arguments: object) -> str:
    """Call a PDFium getter twice: for the string's length, and then to fill a buffer."""
    buffer = ctypes.create_string_buffer(size := getter(*arguments, None, 0))
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return " ".join(buffer.raw[:-2].decode("utf-16-le", "replace").split())
