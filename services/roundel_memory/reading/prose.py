"""Plain text, Markdown and source files, cited by their lines."""

import re
from collections.abc import Iterator

from roundel_memory.reading.chunks import Block, Read, one_line, pack

_GAP = re.compile(r"\n(?:[^\S\n]*+\n)++")
_GAP_AT_THE_MARGIN = re.compile(r"\n(?:[^\S\n]*+\n)++(?=\S)|(?P<indented>\n(?:[^\S\n]*+\n)++)")
_FRONT_MATTER = re.compile(r"---\n(?:.*\n){1,100}?---\n")
_TITLE = re.compile(r"^title:(.+)", re.MULTILINE)


def read_text(text: str) -> Read:
    return Read("", tuple(pack(_blocks(text, _GAP), "line", by_line=True)))


def read_source(text: str) -> Read:
    """In most languages, a definition begins at the margin after a blank line."""
    return Read("", tuple(pack(_blocks(text, _GAP_AT_THE_MARGIN), "line", by_line=True)))


def read_markdown(text: str) -> Read:
    from markdown_it import MarkdownIt

    front = found[0] if (found := _FRONT_MATTER.match(text)) else ""
    lines = text.split("\n")
    tokens = MarkdownIt().disable("inline").parse("\n" * front.count("\n") + text[len(front) :])
    levels = {0: 0} | {
        token.map[0]: int(token.tag[1]) if token.type == "heading_open" else 0
        for token in tokens
        if token.map and token.level == 0
    }
    spans = zip(levels, [*levels, len(lines)][1:], strict=True)
    blocks = [Block("\n".join(lines[first:end]), first + 1, levels[first]) for first, end in spans]
    titles = [*_TITLE.findall(front), *(each.text.partition("\n")[0] for each in blocks if each.level == 1), ""]
    return Read(one_line(titles[0]).strip("#\"' "), tuple(pack(blocks, "line", by_line=True)))


def _blocks(text: str, gaps: re.Pattern[str]) -> Iterator[Block]:
    start, line = 0, 1
    for gap in gaps.finditer(text):
        if gap.lastgroup != "indented":
            yield Block(text[start : gap.start()], line)
            start, line = gap.end(), line + text.count("\n", start, gap.end())
    yield Block(text[start:], line)
