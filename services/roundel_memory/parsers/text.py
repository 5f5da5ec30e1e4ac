"""Parses plain text, Markdown and source files, whose chunks are cited by line."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from roundel_memory.parsers.chunks import CHUNK_CHARS, Block, ParsedFile, one_line, pack
from roundel_memory.parsers.tables import Row, table_blocks

if TYPE_CHECKING:
    from markdown_it.token import Token

_GAP = re.compile(r"\n(?:[^\S\n]*+\n)++")
_GAP_AT_THE_MARGIN = re.compile(r"\n(?:[^\S\n]*+\n)++(?=\S)|(?P<indented>\n(?:[^\S\n]*+\n)++)")
_FRONT_MATTER = re.compile(r"---\n(?:.*\n){1,100}?---\n")
_TITLE = re.compile(r"^title:(.+)", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_RULE = re.compile(r"[ :+|]*+[-=]{2}[-= :+|]*+")
_BAR = re.compile(r"(?<!\\)\|")
_EDGES = re.compile(r"^[ >]*\|?|(?<!\\)\| *$")
_TABLES = ("table_open", "html_block")
_ROWS_COMPARED = 6


def normalise_text(text: str) -> str:
    """Normalise line endings, and remove a log's colour codes, which would cling to the words beside them."""
    return _COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n")


def read_text(text: str) -> ParsedFile:
    return ParsedFile("", tuple(pack(paragraphs(text), "line", by_line=True)))


def paragraphs(text: str) -> Iterator[Block]:
    """Split plain text into paragraphs. One that is a long table comes with its header."""
    for block in _blocks(text, _GAP):
        is_long = len(block.text) > CHUNK_CHARS.get()
        yield Block(block.text, block.first, header=_typed_header(block.text)) if is_long else block


def _typed_header(text: str) -> str:
    """The line that names the columns, if they are set off by tabs or bars, or if a rule is drawn under each name."""
    lines = text.split("\n", _ROWS_COMPARED + 3)[:-1]
    for at, line in enumerate(lines[:3]):
        below = [each for each in lines[at + 1 :] if not _RULE.fullmatch(each)]
        if below and not _RULE.fullmatch(line) and len(line) < CHUNK_CHARS.get() // 2:
            is_ruled = _RULE.fullmatch(lines[at + 1]) and len(re.findall("[-=]+", lines[at + 1])) > 1
            is_regular = any(
                mark in line.strip() and all(each.count(mark) == line.count(mark) for each in below) for mark in "\t|"
            )
            if is_ruled or is_regular:
                return line.rstrip()
    return ""


def read_source(text: str) -> ParsedFile:
    """Split source code between its definitions, which in most languages begin at the margin after a blank line."""
    return ParsedFile("", tuple(pack(_blocks(text, _GAP_AT_THE_MARGIN), "line", by_line=True)))


def read_markdown(text: str) -> ParsedFile:
    from markdown_it import MarkdownIt

    front = found[0] if (found := _FRONT_MATTER.match(text)) else ""
    lines = text.split("\n")
    tokens = MarkdownIt().enable("table").disable("inline").parse("\n" * front.count("\n") + text[len(front) :])
    levels = {0: 0} | {
        token.map[0]: int(token.tag[1]) if token.type == "heading_open" else 0
        for token in tokens
        if token.map and token.level == 0
    }
    tables = {token.map[0]: rows for token in tokens if token.map and (rows := _long_table(token, lines))}
    ends = {token.map[1]: 0 for token in tokens if token.map and token.map[0] in tables and token.type in _TABLES}
    levels = dict(sorted((ends | dict.fromkeys(tables, 0) | levels).items()))
    blocks: list[Block] = []
    for first, end in pairwise([*levels, len(lines)]):
        blocks += tables.get(first) or [Block("\n".join(lines[first:end]), first + 1, levels[first])]
    titles = [*_TITLE.findall(front), *(each.text.partition("\n")[0] for each in blocks if each.level == 1), ""]
    return ParsedFile(one_line(titles[0]).strip("#\"' "), tuple(pack(blocks, "line", by_line=True)))


def _long_table(token: "Token", lines: list[str]) -> list[Block]:
    """The rows of a table that one chunk cannot hold. A shorter one stays as it was typed."""
    assert token.map
    typed = lines[token.map[0] : token.map[1]] if token.type in _TABLES else []
    if sum(map(len, typed)) + len(typed) <= CHUNK_CHARS.get() * 5 // 4:
        return []
    if token.type == "html_block":
        from roundel_memory.parsers.html import HtmlPage

        blocks = HtmlPage(token.content).blocks if "<table" in token.content.lower() else []
        return [Block(block.text, token.map[0] + 1, header=block.header) for block in blocks]
    rows = [
        Row(number, [cell.strip().replace("\\|", "|") for cell in _BAR.split(_EDGES.sub("", line))])
        for number, line in enumerate(typed, token.map[0] + 1)
    ]
    return list(table_blocks([rows[0], *rows[2:]], header_rows=1))


def _blocks(text: str, gaps: re.Pattern[str]) -> Iterator[Block]:
    start, line = 0, 1
    for gap in gaps.finditer(text):
        if gap.lastgroup != "indented":
            yield Block(text[start : gap.start()], line)
            start, line = gap.end(), line + text.count("\n", start, gap.end())
    yield Block(text[start:], line)
