"""Prepares a DOCX, XLSX or PPTX file for anydoc, whose model has no place for some of what a reader sees.

Raised text, the values of forms, and where slides and sheets begin are written into the file's own text.
Names are matched in any namespace, since the strict form of these formats has its own.
"""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from lxml import etree

from roundel_memory.parsers.charts import as_columns
from roundel_memory.parsers.chunks import UnparsableFile
from roundel_memory.parsers.superscripts import END, LOWERED, RAISED
from roundel_memory.parsers.symbol_fonts import is_symbol_font, shown_by

START = "\ufdd3"
"""A marker that begins each slide. It also fills an empty cell A1, so that rows keep their numbers."""
DAMAGED = (zipfile.BadZipFile, zlib.error, etree.XMLSyntaxError, EOFError, ValueError, RuntimeError)

_MAX_XML_BYTES = 128 << 20
_PARTS = re.compile(
    r"word/(document\d*|footnotes|endnotes)|xl/(workbook|styles|sharedStrings|worksheets/\w+)|ppt/\w*[sS]lides/\w+"
)
_CHART = re.compile(r"(word|ppt)/charts/chart\d*\.xml")
_UNREAD = {
    "waterfalls, histograms and the like": re.compile(r"(word|ppt)/charts/chartEx\d*\.xml"),
    "comments": re.compile(r"(xl|ppt)/(\w+/)?\w*[cC]omment(?!Authors)\w*\.xml"),
    "pictures, charts and text boxes on sheets": re.compile(r"xl/drawings/drawing\d*\.xml"),
    "embedded files": re.compile(r"\w+/embeddings/oleObject.*"),
}
_NEGATIVE_BY_COLOUR = re.compile(r"^([^;<>=]*;\[[A-Za-z]+\d*\])(?=(?:\[[^]]*\]|_.|[^-(;\[_])*+(?:;|$))")
"""A number format in which only red says that a number is negative."""
_NOT_CALCULATED = "formulas that were never calculated (recalculate the file in a spreadsheet, and save it)"
_SCRIPTS = {"superscript": RAISED, "subscript": LOWERED}
_OFF = ("0", "false", "off")
_ON = ("1", "true")
_DRAWING = "http://schemas.openxmlformats.org/drawingml/2006/main"

Element = etree._Element


@dataclass
class Prepared:
    content: bytes = b""
    """The file to parse."""
    missing: list[str] = field(default_factory=list)
    """What the parsed text will lack, for the file's note."""
    texts: list[str] = field(default_factory=list)
    """The texts that the parser should find, to check its result against."""
    first_sheet: str = ""
    """The first sheet's name, which anydoc omits if there is no other sheet."""


def prepare(content: bytes) -> Prepared:
    """Rewrite a file for anydoc. Raises one of `DAMAGED`."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive, zipfile.ZipFile(saved := io.BytesIO(), "w") as copy:
        names = list(dict.fromkeys(archive.namelist()))
        if sum(each.file_size for each in archive.infolist() if _is_xml(each.filename)) > _MAX_XML_BYTES:
            raise UnparsableFile(f"It unpacks to more than {_MAX_XML_BYTES >> 20} MiB. Split it.")
        prepared = Prepared(missing=[what for what, pattern in _UNREAD.items() if any(map(pattern.fullmatch, names))])
        settings = _parsed(archive, "xl/workbook.xml").find("{*}calcPr") if "xl/workbook.xml" in names else None
        is_calculated = _attribute(settings, "fullCalcOnLoad") not in _ON
        for name in names:
            if _CHART.fullmatch(name):
                copy.writestr(name, as_columns(_parsed(archive, name)))
            elif name.endswith(".xml") and _PARTS.fullmatch(name.removesuffix(".xml")):
                part = _parsed(archive, name)
                if name.startswith("word/"):
                    prepared.missing += _prepare_words(part, archive)
                elif name.startswith("xl/"):
                    _prepare_workbook(part, prepared)
                    prepared.missing += _prepare_cells(part, is_calculated)
                else:
                    _prepare_slide(part)
                if name.startswith(("word/document", "ppt/slides/")):
                    prepared.texts += _texts(part)
                copy.writestr(name, etree.tostring(part, encoding="utf-8"))
            else:  # Pictures are not read, and can be most of the file.
                copy.writestr(name, b"" if "/media/" in name else archive.read(name))
    prepared.content = saved.getvalue()
    return prepared


def _texts(part: Element) -> Iterator[str]:
    """Yield a part's texts, except moved or deleted text, equations, a slide's footer, and a text box's fallback."""
    for text in part.iter("{*}t"):
        around = text.iterancestors("{*}moveFrom", "{*}del", "{*}oMath", "{*}Fallback", "{*}fld", "{*}sp")
        if text.text and all(_is_a_slides_content(each) for each in around):
            yield text.text


def _is_a_slides_content(element: Element) -> bool:
    kind = _attribute(element.find("{*}nvSpPr/{*}nvPr/{*}ph"), "type")
    return etree.QName(element).localname == "sp" and kind not in ("ftr", "dt", "sldNum")


def _prepare_words(part: Element, archive: zipfile.ZipFile) -> list[str]:
    styles = _parsed(archive, "word/styles.xml") if "word/styles.xml" in archive.namelist() else ()
    by_style = {_attribute(style, "styleId"): _script(style) for style in styles if isinstance(style.tag, str)}
    etree.strip_elements(part, "{*}sdtPr", "{*}sdtEndPr", "{*}customXmlPr")
    etree.strip_tags(part, "{*}sdt", "{*}sdtContent", "{*}customXml")  # A table's rows within these would be lost.
    for run in [each for each in part.iter("{*}r") if "/math" not in str(each.tag)]:
        _spell_signs(run)
        hidden = run.find("{*}rPr/{*}vanish")
        if hidden is not None and _attribute(hidden, "val") not in _OFF:
            etree.strip_elements(run, "{*}t")
        style = _attribute(run.find("{*}rPr/{*}rStyle"), "val")
        script = _script(run) if run.find("{*}rPr/{*}vertAlign") is not None else by_style.get(style, "")
        _mark(run, script or _shift(run))
        if (form := run.find("{*}fldChar/{*}ffData")) is not None and (value := _form_value(form)):
            run.addprevious(_run(run, f" {value} "))
    if (body := part.find("{*}body")) is not None:
        for line in _page_margins(archive):
            _child(body, "p").append(_run(body, line))
    unread = {"commentReference": "comments", "altChunk": "embedded files"}
    return [what for tag, what in unread.items() if part.find(f".//{{*}}{tag}") is not None]


def _spell_signs(run: Element) -> None:
    """Rewrite non-breaking hyphens, symbol fonts' characters and ruby annotations as ordinary text."""
    font = _attribute(run.find("{*}rPr/{*}rFonts"), "ascii")
    for each in list(run.iterchildren("{*}noBreakHyphen", "{*}sym", "{*}ruby", "{*}t")):
        match etree.QName(each).localname:
            case "noBreakHyphen":
                text = "-"
            case "sym":
                text = shown_by(_attribute(each, "font"), int(_attribute(each, "char") or "0", 16) & 0xFFFF)
            case "ruby":
                base, reading = ("".join(_within(each, name)) for name in ("rubyBase", "rt"))
                text = f"{base}({reading})"
            case _ if is_symbol_font(font):
                text = "".join(shown_by(font, ord(character)) for character in each.text or "")
            case _:
                continue
        run.replace(each, _run(run, text)[0])


def _within(element: Element, name: str) -> Iterator[str]:
    return (text.text or "" for text in element.iterfind(f"{{*}}{name}//{{*}}t"))


def _shift(run: Element) -> str:
    """Return `RAISED` or `LOWERED` for a short run that was moved off the baseline by hand, in half points."""
    by = _attribute(run.find("{*}rPr/{*}position"), "val")
    if not re.fullmatch(r"-?\d{1,4}", by) or abs(int(by)) < 4 or len(run.findtext("{*}t") or "") > 4:
        return ""
    return RAISED if int(by) > 0 else LOWERED


def _form_value(form: Element) -> str:
    """The value of a check box or a drop-down list. A text field's value is in the text already."""
    if (box := form.find("{*}checkBox")) is not None:
        states = [*box.iterfind("{*}checked"), *box.iterfind("{*}default")]
        return "[x]" if states and _attribute(states[0], "val") not in _OFF else "[ ]"
    entries = form.findall("{*}ddList/{*}listEntry")
    chosen = [*form.iterfind("{*}ddList/{*}result"), *form.iterfind("{*}ddList/{*}default")]
    at = int(_attribute(chosen[0], "val") or 0) if chosen else 0
    return _attribute(entries[at], "val") if 0 <= at < len(entries) else ""


def _page_margins(archive: zipfile.ZipFile) -> list[str]:
    """The distinct lines of the pages' headers and footers, without bare page numbers."""
    lines = []
    for name in archive.namelist():
        if found := re.fullmatch(r"word/(header|footer)\d*\.xml", name):
            for paragraph in _parsed(archive, name).iter("{*}p"):
                for run in paragraph.iter("{*}r"):
                    _mark(run, _script(run))
                text = "".join(each.text or " " for each in paragraph.iter("{*}t", "{*}tab", "{*}br"))
                if paragraph.find(".//{*}p") is None and any(map(str.isalpha, text)):
                    lines.append(f"Page {found[1]}: {text}")
    return list(dict.fromkeys(lines))


def _prepare_workbook(part: Element, prepared: Prepared) -> None:
    for sheet in part.iterfind("{*}sheets/{*}sheet"):
        if sheet.get("state", "visible") == "visible":
            prepared.first_sheet = prepared.first_sheet or sheet.get("name", "")
        else:
            prepared.missing.append(f"the hidden sheet {sheet.get('name')}")
    if any(_attribute(each, "val") not in _OFF for each in part.iterfind("{*}fonts/{*}font/{*}strike")):
        prepared.missing.append("which cells are struck out")
    for form in part.iterfind("{*}numFmts/{*}numFmt"):
        form.set("formatCode", _NEGATIVE_BY_COLOUR.sub(r"\1-", form.get("formatCode", "")))


def _prepare_cells(part: Element, is_calculated: bool) -> list[str]:
    """Rewrite a sheet's cells, and return what will be missing.

    In a workbook that asks to be calculated when it is opened, a result of 0 is only its writer's placeholder.
    """
    for run in part.iter("{*}r"):
        _mark(run, _script(run))
    missing: list[str] = []
    if (data := part.find("{*}sheetData")) is None or not len(data):
        return missing
    for row in data:
        row.attrib.pop("hidden", "")  # A filter or a folded group hides rows only for now.
    if any(column.get("hidden") in _ON for column in part.iterfind("{*}cols/{*}col")):
        missing.append("hidden columns")
    for cell in _results(data):
        result = cell.findtext("{*}v")
        if (result == "0" and not is_calculated) or (not result and cell.get("t") not in ("str", "inlineStr")):
            etree.strip_elements(cell, "{*}v")
            missing.append(_NOT_CALCULATED)
    _fill_corner(data)
    return missing


def _results(data: Element) -> Iterator[Element]:
    """The cells that formulas fill. An array formula stands only in the first of its range."""
    arrays = []
    for formula in list(data.iter("{*}f")):
        if (cell := formula.getparent()) is not None:
            yield cell
        if formula.get("t") == "array" and ":" in (span := formula.get("ref", "")):
            arrays.append([_place(corner) for corner in span.split(":", 1)])
    for cell in data.iter("{*}c") if arrays else ():
        row, column = _place(cell.get("r", ""))
        if any(top <= row <= bottom and left <= column <= right for (top, left), (bottom, right) in arrays):
            yield cell


def _place(reference: str) -> tuple[int, str]:
    """The row and column of a cell such as `AB12`, in a form that sorts."""
    column = reference.rstrip("0123456789")
    return int(reference[len(column) :] or 0), column.rjust(3)


def _fill_corner(data: Element) -> None:
    """Fill an empty cell A1, since anydoc omits the empty rows above the first value."""
    if data[0].get("r", "1") != "1":
        data.insert(0, _child(data, "row", r="1"))
    row = data[0]
    if len(row) and row[0].get("r", "A1") == "A1":
        if row[0].findtext("{*}v") or "".join(row[0].itertext("{*}t")).strip():
            return
        row.remove(row[0])
    row.insert(0, corner := _child(row, "c", r="A1", t="inlineStr"))
    _child(_child(corner, "is"), "t").text = START


def _prepare_slide(part: Element) -> None:
    for run in part.iter("{*}r"):
        if baseline := float(_attribute(run.find("{*}rPr"), "baseline").rstrip("%") or 0):
            _mark(run, RAISED if baseline > 0 else LOWERED)
    if etree.QName(part).localname == "sld" and (shapes := part.find("{*}cSld/{*}spTree")) is not None:
        part.attrib.pop("show", "")  # A slide that the show skips is still there to read.
        shapes.insert(0, shape := _child(shapes, "sp"))
        paragraph = etree.SubElement(_child(shape, "txBody"), f"{{{_DRAWING}}}p")
        paragraph.append(_run(paragraph, START))


def _script(holder: Element) -> str:
    return _SCRIPTS.get(_attribute(holder.find("{*}rPr/{*}vertAlign"), "val"), "")


def _mark(run: Element, script: str) -> None:
    for text in run.iterfind("{*}t") if script else ():
        text.text = f"{script}{text.text or ''}{END}"


def _run(like: Element, text: str) -> Element:
    run = etree.Element(etree.QName(like, "r"))
    _child(run, "t", **{"{http://www.w3.org/XML/1998/namespace}space": "preserve"}).text = text
    return run


def _child(parent: Element, name: str, **attributes: str) -> Element:
    return etree.SubElement(parent, etree.QName(parent, name), attributes)


def _attribute(element: Element | None, name: str) -> str:
    return "" if element is None else element.get(name) or element.get(etree.QName(element, name)) or ""


def _is_xml(name: str) -> bool:
    return name.endswith((".xml", ".rels"))


def _parsed(archive: zipfile.ZipFile, name: str) -> Element:
    try:
        return etree.fromstring(archive.read(name), etree.XMLParser(resolve_entities=False, remove_comments=True))
    except etree.XMLSyntaxError as error:
        if error.code == etree.ErrorTypes.ERR_NO_MEMORY:
            raise MemoryError from None
        raise
