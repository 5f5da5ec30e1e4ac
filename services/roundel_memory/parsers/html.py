"""Parses HTML as a reader sees it. Its chunks are cited by heading."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from selectolax.lexbor import LexborHTMLParser, LexborNode

from roundel_memory.parsers.chunks import CHUNK_CHARS, Block, ParsedFile, UnparsableFile, left_out_note, one_line, pack
from roundel_memory.parsers.superscripts import END, LOWERED, RAISED, spell_out
from roundel_memory.parsers.tables import Merged, Row, table_blocks
from roundel_project.text import decode_with_note

_UNSEEN = {"script", "style", "template", "noscript", "title", "datalist", "rp", "desc", "metadata", "mphantom"}
_UNSEEN |= {"annotation", "annotation-xml"}
_UNREAD = dict.fromkeys(("iframe", "frame", "object", "embed"), "embedded pages and objects")
_UNREAD |= {"canvas": "pictures", "video": "video", "audio": "sound"}
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details", "div", "dl", "dt"),
    *("fieldset", "figcaption", "figure", "footer", "form", "header", "hr", "legend", "li", "main", "ol", "p", "pre"),
    *("section", "summary", "table", "td", "th", "tr", "ul"),
    *_HEADINGS,
}
_AROUND = {"sup": (RAISED, END), "sub": (LOWERED, END), "rt": ("(", ")"), "msqrt": ("√(", ")"), "mfenced": ("(", ")")}
_AROUND |= dict.fromkeys(("s", "del", "strike"), ("~~", "~~")) | {"mtr": ("[", "]")}
_AROUND |= dict.fromkeys(("button", "textarea", "text", "math", "mtd"), (" ", " "))
_FORMULAS = {"mfrac": ("(", ")/(", ")"), "mroot": ("(", ")^(1/", ")")}
_FORMULAS |= dict.fromkeys(("msup", "mover"), ("", RAISED, END)) | dict.fromkeys(("msub", "munder"), ("", LOWERED, END))
_FORMULAS_OF_THREE = dict.fromkeys(("msubsup", "munderover"), ("", LOWERED, END + RAISED, END))
"""What stands before, between and after the parts of a MathML element."""
_STYLES = {
    re.compile(r"vertical-align\s*:\s*super"): "sup",
    re.compile(r"vertical-align\s*:\s*sub"): "sub",
    re.compile(r"text-decoration[^;]{0,40}line-through"): "s",
}
_HIDDEN = re.compile(r"display\s*:\s*none")
"""A hidden `span`, often a sort key, would join the value beside it. A hidden block is kept, since it may be a tab."""
_SELF_CLOSED = re.compile(rb"<(script|title|style|textarea|iframe)\b([^<>]{0,2000})/>")
"""Self-closing tags that XHTML allows, and that would swallow the rest of the page in HTML."""
_MISREAD = re.compile("[\ufffd\0\x80-\x9f]|\x1b[$]")
_CLASS_RULE = re.compile(r"\.([\w-]{1,100}+)\s*+\{([^{}]*+)\}")
_MAX_CELLS = 1_000_000


def read_html(content: bytes) -> ParsedFile:
    """Parse a page in the charset that it declares. If that is absent or wrong, the encoding is detected."""
    content = _SELF_CLOSED.sub(rb"<\1\2></\1>", content)
    text = LexborHTMLParser(content, encoding=True).raw_html.decode(errors="replace")
    text, note = decode_with_note(content) if _MISREAD.search(text) else (text, "")
    page = HtmlPage(text)
    return ParsedFile(
        one_line(page.title), tuple(pack(page.blocks, between="\n")), left_out_note(page.missing)
    ).with_note(note)


class HtmlPage:
    """The `title` and `blocks` of some HTML, and what is `missing` from them."""

    def __init__(self, html: str) -> None:
        tree = LexborHTMLParser(html, scripting=True)
        self.blocks: list[Block] = []
        self.missing: list[str] = []
        self._parts: list[str] = []
        self._within: list[str] = [""]
        self._marker = ""
        self._numbers: list[int | None] = []
        self._cells = 0
        self._classes = dict(_CLASS_RULE.findall(" ".join(each.text() for each in tree.css("style"))))
        assert tree.root
        self._walk(tree.root)
        title = tree.css_first("head > title, body > title")
        self.title = (title and title.text().strip()) or next((it.text for it in self.blocks if it.level == 1), "")

    def _walk(self, top: LexborNode) -> None:
        """Walk the tree without recursion, since tags that are never closed nest to any depth."""
        pending: list[Any] = [self._end_block, top]
        while pending:
            step = pending.pop()
            if isinstance(step, str):
                self._parts.append(step)
            elif isinstance(step, LexborNode):
                pending += reversed(list(self._steps(step)))
            else:
                step()

    def _steps(self, node: LexborNode) -> Iterator[Any]:
        """Expand a node into text, other nodes and functions to call, in order."""
        tag = node.tag or ""
        if node.is_text_node:
            yield node.text_content or ""
        if not node.is_element_node or tag in _UNSEEN:
            if tag == "script" and (node.attributes.get("type") or "").startswith("math/tex"):
                yield f" ${node.text()}$ "
            return
        attributes, children = node.attributes, list(node.iter(include_text=True))
        if tag == "nav":  # A menu that is never closed has the content inside it.
            yield from node.css("main")
        elif tag in _UNREAD or (tag == "img" and "alt" not in attributes):
            self.missing.append(_UNREAD.get(tag, "pictures"))
            yield " "
        elif tag in ("img", "br", "input", "select"):
            yield "\n" if tag == "br" else f" {_shown(node)} "
        elif tag == "table" and not self._cells and (rows := _rows_of_data(node)):
            yield from (each for each in children if each.tag == "caption")
            yield partial(self._table, rows)
        elif tag in _BLOCKS:
            yield from (partial(self._open, node), *children, self._close)
        elif joints := _FORMULAS.get(tag) or _FORMULAS_OF_THREE.get(tag):
            parts = [each for each in children if each.is_element_node]
            for nth, joint in enumerate(joints):
                yield from (joint, *parts[nth : nth + 1])
        elif "katex-html" not in (classes := (attributes.get("class") or "").split()):  # Its MathML says the same.
            style = ";".join([attributes.get("style") or "", *(self._classes.get(name, "") for name in classes)])
            like = next((like for pattern, like in _STYLES.items() if pattern.search(style)), "")
            before, after = _AROUND.get(tag) or _AROUND.get(like, ("", ""))
            if tag != "span" or not ("hidden" in attributes or _HIDDEN.search(attributes.get("style") or "")):
                yield from (before, *children, after)

    def _open(self, node: LexborNode) -> None:
        self._end_block()
        if node.tag == "li" and self._within[-1] == "ol" and (last := self._numbers[-1]) is not None:
            self._numbers[-1] = _whole_number(node, "value", last + 1)
            self._marker = f"{self._numbers[-1]}. "
        elif node.tag == "ol":
            counts_up = (node.attributes.get("type") or "1") == "1" and "reversed" not in node.attributes
            self._numbers.append(_whole_number(node, "start", 1) - 1 if counts_up else None)
        self._within.append(node.tag or "")

    def _close(self) -> None:
        self._end_block()
        if (tag := self._within.pop()) == "ol":
            self._numbers.pop()
        elif tag == "li":
            self._marker = ""

    def _end_block(self) -> None:
        text, within = spell_out("".join(self._parts)), self._within[-1]
        if text := text if within == "pre" else " ".join(text.split()):
            self.blocks.append(Block(self._marker + text, level=_HEADINGS.get(within, 0)))
            self._marker = ""
        self._parts = []

    def _table(self, rows: list[LexborNode]) -> None:
        self._end_block()
        self._marker = ""
        grid: list[dict[int, str]] = [{} for _ in rows]
        for nth, row in enumerate(rows):
            column = 0
            for cell in _cells(row):
                while column in grid[nth]:
                    column += 1
                across = min(_whole_number(cell, "colspan", 1), 1000) or 1
                down = grid[nth : nth + (_whole_number(cell, "rowspan", 1) or len(rows))]
                self._cells += across * len(down)
                if max(self._cells, (column + across) * len(rows)) > _MAX_CELLS:
                    raise UnparsableFile(f"A table in it has more than {_MAX_CELLS:,} cells. Split it.")
                text = (Merged if across * len(down) > 1 else str)(self._text_of(cell))
                for covered in down:
                    covered.update(dict.fromkeys(range(column, column + across), text))
                column += across
        self._cells = 0
        width = max(max(cells, default=0) for cells in grid) + 1
        table = [Row(0, [cells.get(column, "") for column in range(width)]) for cells in grid]
        marked = next((nth for nth, row in enumerate(rows) if not _is_header(row)), 0)
        self.blocks += table_blocks(table, marked)

    def _text_of(self, cell: LexborNode) -> str:
        before = len(self.blocks)
        self._walk(cell)
        texts = [block.text for block in self.blocks[before:]]
        del self.blocks[before:]
        return " ".join(" ".join(texts).split())


def _rows_of_data(table: LexborNode) -> list[LexborNode]:
    """Return a table's rows, or none if it is only for layout, as is usual in e-mail."""
    groups = sorted(table.iter(), key=lambda group: {"thead": 0, "tfoot": 2}.get(group.tag or "", 1))
    rows = [row for group in groups for row in group.iter() if row.tag == "tr"]
    if not rows or table.attributes.get("role") == "presentation" or all(len(_cells(row)) < 2 for row in rows):
        return []
    if not _is_header(rows[0]):
        is_long = any(len(cell.text()) > CHUNK_CHARS.get() for cell in _cells(rows[0]))
        if is_long or table.css_first("h1, h2, h3, :is(td, th) table tr + tr"):
            return []
    return rows


def _cells(row: LexborNode) -> list[LexborNode]:
    return [cell for cell in row.iter() if cell.tag in ("td", "th")]


def _is_header(row: LexborNode) -> bool:
    """True if a row is marked as a header. Its corner may be an empty `td`."""
    tags = {cell.tag for nth, cell in enumerate(_cells(row)) if nth or cell.text().strip()}
    return tags == {"th"} or (row.parent is not None and row.parent.tag == "thead")


def _whole_number(node: LexborNode, attribute: str, otherwise: int) -> int:
    found = re.match(r"\s*([0-9]{1,9})", node.attributes.get(attribute) or "")
    return int(found[1]) if found else otherwise


def _shown(node: LexborNode) -> str:
    """A picture's alternative text, or the value of a form's control."""
    given, kind = node.attributes, (node.attributes.get("type") or "").lower()
    if node.tag == "select":
        chosen = node.css("option[selected]") or ([] if "multiple" in given else node.css("option")[:1])
        return ", ".join(option.text().strip() for option in chosen)
    if kind in ("checkbox", "radio"):
        return "[x]" if "checked" in given else "[ ]"
    return "" if kind in ("hidden", "password") else given.get("alt") or given.get("value") or ""
