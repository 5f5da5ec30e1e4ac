"""HTML, as a reader sees it, cited by its headings."""

from collections import Counter
from html.parser import HTMLParser

from roundel_memory.reading.chunks import Block, Read, Unreadable, one_line, pack

_UNSEEN = {"script", "style", "template", "noscript", "svg", "nav"}
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "body", "caption", "dd", "details", "div", "dl", "dt"),
    *("figcaption", "figure", "footer", "form", "header", "hr", "li", "main", "ol", "option", "p", "pre"),
    *("section", "summary", "table", "title", "tr", "ul"),
    *_HEADINGS,
}


def read_html(text: str) -> Read:
    page = _Page()
    try:
        page.feed(text + "\n")  # And no `close`, which in older Pythons takes minutes over tags that never end.
    except AssertionError as error:  # How the parser refuses a malformed declaration.
        raise Unreadable(f"Its HTML is corrupt ({error}). Save it again from a browser.") from None
    page.end_block()
    title = page.title or next((block.text for block in page.blocks if block.level == 1), "")
    return Read(one_line(title), tuple(pack(page.blocks, between="\n")))


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.title = ""
        self.blocks: list[Block] = []
        self._parts: list[str] = []
        self._within = ""
        self._unseen: list[str] = []
        self._opened_unseen: Counter[str] = Counter()
        self._in_cell = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "main":
            self._leave_nav()
        if tag in _UNSEEN:
            self._unseen.append(tag)
        elif self._unseen:
            self._opened_unseen[tag] += 1
        elif tag in ("td", "th"):
            self._parts.append(" | " if self._in_cell else "")
            self._in_cell = True
        elif tag == "br":
            self._parts.append("\n")
        elif tag == "img":
            self._parts.append(f" {dict(attrs).get('alt') or ''} ")
        elif tag in _BLOCKS:
            self._turn(tag)
            self._within = tag

    def handle_endtag(self, tag: str) -> None:
        if self._unseen[-1:] == [tag]:
            self._unseen.pop()
        elif self._unseen and self._opened_unseen[tag]:
            self._opened_unseen[tag] -= 1
        elif tag in _BLOCKS:
            self._leave_nav()
            if not self._unseen:
                self._turn(tag)
        if not self._unseen:
            self._opened_unseen.clear()

    def _leave_nav(self) -> None:
        """One that is never closed ends with the block around it, as in a browser, or where the content begins."""
        if self._unseen[-1:] == ["nav"]:
            self._unseen.pop()

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self._parts.append(data)

    def _turn(self, tag: str) -> None:
        """A table's row stays one block, though its cells hold paragraphs."""
        if self._in_cell and tag in ("p", "div"):
            self._parts.append(" ")
        else:
            self.end_block()

    def end_block(self) -> None:
        text = "".join(self._parts)
        text = text if self._within == "pre" else " ".join(text.split())
        if self._within == "title":
            self.title = self.title or text
        elif text:
            self.blocks.append(Block(text, level=_HEADINGS.get(self._within, 0)))
        self._parts, self._within, self._in_cell = [], "", False
