"""Files of each format, written by other libraries than those that read them."""

import io
import struct
from email.message import EmailMessage

import docx
import pptx
import xlsxwriter
from fpdf import FPDF

from roundel_memory.parsers.formats import format_of, parse

LEFT, UP = "<", "^"
"""Markers in a table's rows, for a place that the cell to the left, or the cell above, covers."""


def found(name, content):
    """Read in this process, which saves starting a child."""
    content = content.encode() if isinstance(content, str) else content
    return parse(format_of(name, content), content)


def chunks(name, content):
    return [(chunk.place, chunk.text) for chunk in found(name, content).chunks]


def text(name, content):
    return "\n".join(each for _, each in chunks(name, content))


def saved(document):
    document.save(file := io.BytesIO())
    return file.getvalue()


def cells(rows):
    """Each cell's row, column, last row, last column and text."""
    for top, row in enumerate(rows):
        for left, value in enumerate(row):
            if value not in (LEFT, UP):
                bottom, right = top, left
                while row[right + 1 : right + 2] == [LEFT]:
                    right += 1
                while bottom + 1 < len(rows) and rows[bottom + 1][left] == UP:
                    bottom += 1
                yield top, left, bottom, right, value


def workbook(fill):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        fill(book)
    return file.getvalue()


def as_xlsx(rows):
    def fill(book):
        sheet = book.add_worksheet()
        for top, left, bottom, right, value in cells(rows):
            if (top, left) != (bottom, right):
                sheet.merge_range(top + 2, left + 1, bottom + 2, right + 1, "")
            sheet.write(top + 2, left + 1, int(value) if value.isdigit() else value)

    return workbook(fill)


def _fill(table, rows):
    for top, left, bottom, right, value in cells(rows):
        if (top, left) != (bottom, right):
            table.cell(top, left).merge(table.cell(bottom, right))
        table.cell(top, left).text = value


def as_docx(rows):
    document = docx.Document()
    table = document.add_table(len(rows), len(rows[0]))
    if any(LEFT in row or UP in row for row in rows):
        _fill(table, rows)
    else:  # `cell` takes time for the whole table.
        for row, values in zip(table.rows, rows, strict=True):
            for cell, value in zip(row.cells, values, strict=True):
                cell.text = value
    return saved(document)


def as_pptx(rows):
    deck = pptx.Presentation()
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    _fill(shapes.add_table(len(rows), len(rows[0]), 0, 0, 10**6, 10**6).table, rows)
    return saved(deck)


def as_html(rows):
    lines = [""] * len(rows)
    for top, left, bottom, right, value in cells(rows):
        lines[top] += f"<td rowspan={bottom - top + 1} colspan={right - left + 1}>{value}"
    return f"<table><tr>{'<tr>'.join(lines)}</table>"


def as_rtf(rows):
    body = ""
    for nth, row in enumerate(rows):
        kept = [at for at, value in enumerate(row) if value != LEFT]
        body += r"\trowd"
        for at, end in zip(kept, [*kept[1:], len(row)], strict=True):
            begins = nth + 1 < len(rows) and rows[nth + 1][at] == UP
            body += (r"\clvmrg" if row[at] == UP else r"\clvmgf" * begins) + rf"\cellx{end * 1000}"
        body += "".join(rf"\pard\intbl {row[at].strip(UP)}\cell" for at in kept) + "\\row\n"
    return rf"{{\rtf1\ansi {body}}}"


def as_pdf(rows, borders="ALL"):
    document = FPDF()
    document.set_font("helvetica")
    document.add_page()
    with document.table(borders_layout=borders, first_row_as_headings=False, text_align="LEFT", line_height=5) as table:
        lines = [table.row() for _ in rows]
        for top, left, bottom, right, value in cells(rows):
            lines[top].cell(value, rowspan=bottom - top + 1, colspan=right - left + 1)
    return bytes(document.output())


def as_csv(rows):
    return "\n".join(",".join(value.strip(LEFT + UP) for value in row) for row in rows)


def as_markdown(rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


def mail(plain, html=None, subject="Fees", **options):
    message = EmailMessage()
    message["Subject"], message["From"] = subject, "Zoë <zoe@example.com>"
    message.set_content(plain, **options)
    if html:
        message.add_alternative(html, "html", cte="base64")
    return message


def as_outlook(subject, body):
    """A compound file: a header, a table of sectors, a directory, and streams too long to need the small sectors."""
    properties = {0x0037: subject, 0x1000: body}
    table = bytes(32) + b"".join(struct.pack("<HHIII", 0x1F, id, 6, 4098, 0) for id in properties)
    streams = {"__properties_version1.0": table.ljust(4096, b"\0")}
    streams |= {f"__substg1.0_{id:04X}001F": it.ljust(2048).encode("utf-16-le") for id, it in properties.items()}
    free, end = 0xFFFFFFFF, 0xFFFFFFFE

    def entry(name, kind, right, child, start, size):
        wide = name.encode("utf-16-le")
        return struct.pack("<64sHBBIII36xIQ", wide, len(wide) + 2, kind, 1, free, right, child, start, size)

    directory, chains = entry("Root Entry", 5, free, 1, end, 0), [0xFFFFFFFD, end]
    for nth, name in enumerate(streams, 1):
        directory += entry(name, 2, nth + 1 if nth < len(streams) else free, free, len(chains), 4096)
        chains += [*range(len(chains) + 1, len(chains) + 8), end]
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack("<16x5H10x", 0x3E, 3, 0xFFFE, 9, 6)
    header += struct.pack("<9I", 1, 1, 0, 4096, end, 0, end, 0, 0)
    sectors = struct.pack(f"<{len(chains)}I", *chains)
    return header.ljust(512, b"\xff") + sectors.ljust(512, b"\xff") + directory + b"".join(streams.values())
