"""Word, Excel, PowerPoint and RTF files, which the library anydoc parses into one model."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import anydoc

from roundel_memory.parsers import office_xml, rtf
from roundel_memory.parsers.chunks import Block, Chunk, ParsedFile, UnparsableFile, left_out_note, one_line, pack
from roundel_memory.parsers.sheets import sheet_blocks
from roundel_memory.parsers.superscripts import spell_out
from roundel_memory.parsers.tables import Merged, Row, table_blocks

Kind = Literal["docx", "xlsx", "pptx", "rtf"]

_WORD = re.compile(r"[^\W_]{1,30}")
_MAX_SOUGHT = 500
_ROMAN = ((1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l"), (40, "xl"))
_ROMAN_UNITS = ((10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i"))


def read_office(kind: Kind, content: bytes) -> ParsedFile:
    try:
        prepared = office_xml.Prepared(*rtf.prepare(content)) if kind == "rtf" else office_xml.prepare(content)
        document = anydoc.to_document(prepared.content, kind)
    except anydoc.EncryptedError:
        raise UnparsableFile("It is encrypted. Save a copy without the password.") from None
    except anydoc.ResourceLimitError as error:
        remedy = "A sheet may have about 600,000 cells: split it, or save it as CSV." if kind == "xlsx" else "Split it."
        raise UnparsableFile(f"It is too large to read ({error}). {remedy}") from None
    except (anydoc.ConvertError, *office_xml.DAMAGED) as error:
        raise UnparsableFile(f"It is corrupt, or is no {kind.upper()} file ({error}). Save it again.") from None
    text = _Text(document, prepared.missing)
    if kind == "xlsx":
        title, chunks = "", tuple(text.sheets(prepared.first_sheet))
    elif kind == "pptx":
        chunks = tuple(text.slides())
        title = next((text.inline(each.content) for each in document.blocks[:2] if each.kind == "heading"), "")
    else:
        blocks = [*text.blocks(document.blocks), *text.footnotes()]
        title, chunks = next((each.text for each in blocks if each.level == 1), ""), tuple(pack(blocks, between="\n"))
    return ParsedFile(
        one_line(title), chunks, left_out_note([*prepared.missing, *_missed_text(prepared.texts, chunks)])
    )


def _missed_text(texts: Sequence[str], chunks: Sequence[Chunk]) -> Iterator[str]:
    """Report text of the file that the chunks lack. These formats can hold text in more ways than any parser knows."""
    whole = " ".join(chunk.text for chunk in chunks)
    absent = set(_WORD.findall(" ".join(texts))) - set(_WORD.findall(whole))  # Mostly parts of words.
    unbroken = "".join(whole.split())
    if lost := [word for word in sorted(absent)[:_MAX_SOUGHT] if word not in unbroken]:
        yield f"some text, with the words {', '.join(lost[:5])}"


class _Text:
    """Writes a parsed document as blocks, and adds to `missing` what has no text."""

    def __init__(self, document: anydoc.Document, missing: list[str]) -> None:
        self._document = document
        self._missing = missing
        self._note_numbers = {note.id: number for number, note in enumerate(document.notes, 1)}

    def sheets(self, name: str) -> Iterator[Chunk]:
        """Yield a workbook's chunks. `name` is the first sheet's name."""
        for block in self._document.blocks:
            if block.table:
                rows = [row for row in self._rows(block.table) if any(row.cells)]
                for chunk in pack(sheet_blocks(rows), "row", between="\n"):
                    yield Chunk(chunk.text, f"{name}, {chunk.place}" if name else chunk.place)
            else:
                name = one_line(self.inline(block.content))

    def slides(self) -> Iterator[Chunk]:
        slides: list[list[Block]] = []
        for block in self.blocks(self._document.blocks):
            if block.text == office_xml.START or not slides:
                slides.append([])
            if block.text != office_xml.START:
                slides[-1].append(Block(block.text, len(slides), block.level, block.header))
        for slide in slides:
            yield from pack(slide, "slide", between="\n")

    def footnotes(self) -> Iterator[Block]:
        for note in self._document.notes:
            yield from _marked(f"[{self._note_numbers[note.id]}] ", self.blocks(note.blocks))

    def blocks(self, parsed: Sequence[anydoc.Block]) -> Iterator[Block]:
        for block in parsed:
            if (table := block.table) and _is_data(table):
                yield from table_blocks(self._rows(table))
            elif table:
                for slot in (slot for row in table.grid for slot in row):
                    yield from self.blocks(slot.cell.blocks if slot.cell else ())
            elif listed := block.list:
                for number, item in enumerate(listed.items, listed.start):
                    marker = item.marker_label or _marker(listed.marker, number)
                    yield from _marked(marker and f"{marker} ", self.blocks(item.blocks))
            elif block.blocks:
                yield from self.blocks(block.blocks)
            elif text := f"${block.text}$" if block.kind == "math" else block.text or self.inline(block.content):
                yield Block(text, level=block.level or 0)

    def inline(self, content: Sequence[anydoc.Inline] | None) -> str:
        return " ".join(spell_out("".join(map(self._piece, content or ()))).split())

    def _piece(self, piece: anydoc.Inline) -> str:
        match piece.kind:
            case "link":
                return "".join(map(self._piece, piece.content or ()))
            case "image":
                self._missing.append("pictures")
                return f" {piece.alt or ''} "
            case "note_ref":
                return f"[{self._note_numbers.get(piece.note_id or '', '?')}]"
            case "line_break":
                return " "
            case "math":
                return f"${piece.text}$"
            case "checkbox":
                return "[x]" if piece.checked else "[ ]"
        text = piece.text or ""
        return f"~~{text}~~" if piece.style and piece.style.strike and text.strip() else text

    def _rows(self, table: anydoc.Table) -> list[Row]:
        rows: list[list[str]] = []
        for slots in table.grid:
            rows.append(cells := [])
            for slot in slots:
                if cell := slot.cell:
                    text = " ".join(block.text for block in self.blocks(cell.blocks)).replace(office_xml.START, "")
                    cells.append(Merged(text) if cell.col_span * cell.row_span > 1 else text)
                else:
                    cells.append(rows[slot.origin_row or 0][slot.origin_col or 0])
        return [Row(number, cells) for number, cells in enumerate(rows, 1)]


def _is_data(table: anydoc.Table) -> bool:
    """False if the table is only for layout: it has one column, or it frames other tables."""
    grid = table.grid
    inner = (block for row in grid[:1] for slot in row if slot.cell for block in slot.cell.blocks)
    return any(len(row) > 1 for row in grid) and not any(block.table for block in inner)


def _marked(marker: str, blocks: Iterable[Block]) -> Iterator[Block]:
    for nth, block in enumerate(blocks):
        yield block if nth else Block(marker + block.text, level=block.level)


def _marker(kind: str, number: int) -> str:
    """The number or letter that a list shows before an item. It is kept, since the text may refer to it."""
    if kind == "bullet":
        return ""
    shown = str(number)
    if kind.endswith("alpha") and 0 < number <= 26:
        shown = chr(ord("a") + number - 1)
    elif kind.endswith("roman") and 0 < number < 4000:
        shown = ""
        for value, letters in (*_ROMAN, *_ROMAN_UNITS):
            count, number = divmod(number, value)
            shown += letters * count
    return f"{shown.upper() if kind.startswith('upper') else shown}."
