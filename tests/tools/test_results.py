"""What a tool returns keeps its data or is refused; binary data and secrets do not reach the model as text."""

import bz2
import gzip
import html
import json
import lzma
import random
import shlex
import sqlite3
import textwrap
from array import array
from base64 import b64encode, encodebytes, urlsafe_b64encode
from collections import UserString, deque, namedtuple
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import IntEnum
from ipaddress import ip_address
from itertools import count, product
from pathlib import PurePosixPath
from time import perf_counter
from types import MappingProxyType, SimpleNamespace
from typing import Any
from urllib.parse import quote
from uuid import UUID

import asyncpg
import attrs
import mcp_types as types
import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel, ConfigDict, Field, HttpUrl, SecretStr, field_serializer

from roundel import ToolError
from roundel_tools.mcp.content import result_of
from roundel_tools.pipeline.results import formatted
from roundel_values.json_values import BadValue, as_text
from roundel_values.scrubber import Scrubber

NOISE = random.Random(1).randbytes(6000)
PNG, PDF, ZIP = b"\x89PNG\r\n\x1a\n" + NOISE[:40], b"%PDF-1.4 all in ASCII", b"PK\x03\x04" + NOISE[:40]


def b64(data):
    return b64encode(data).decode()


def kept(result):
    return formatted(result, Scrubber(["s3cret"]), 1_000_000, 64)[0]


def shown(result):
    value, excerpt = formatted(result, Scrubber([]), 1_000_000, 64)
    return excerpt or as_text(value)


class Opaque:
    def __str__(self):
        return "plausible"


@attrs.define
class Point:
    x: int


@dataclass(slots=True)
class Box:
    inside: Any


class Invoice(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)
    inside: Any = Field(None, serialization_alias="in")
    card: Opaque | None = None

    @field_serializer("card", when_used="json")
    def _last_digits(self, card):
        return "4242"


def sqlite_rows():
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    return database.execute("SELECT 7 AS id, 8 AS id, 'x' AS name").fetchall()


SALES = pd.DataFrame({"city": ["Oslo", "Oslo", None], "cents": [2**60 + 1, 1, 5], "rate": [0.5, np.nan, 2]})
KEPT = {
    "rows": (sqlite_rows(), [{"id": 7, "id_2": 8, "name": "x"}]),
    "named tuple": (namedtuple("Row", "id total")(7, Decimal("1.10")), {"id": 7, "total": "1.10"}),
    "classes": ([Point(1), Box(Point(2)), SimpleNamespace(a=1)], [{"x": 1}, {"inside": {"x": 2}}, {"a": 1}]),
    "model": (Invoice(inside=np.arange(2), card=Opaque()), {"in": [0, 1], "card": "4242"}),
    "containers": ([deque([1]), range(2), {"a": 1}.values(), MappingProxyType({"a": 1}), array("i", [3])],
                   [[1], [0, 1], [1], {"a": 1}, [3]]),
    "scalars": ([IntEnum("E", "A").A, UUID(int=0), PurePosixPath("a/b"), ip_address("::1"), HttpUrl("http://a.b"),
                 SecretStr("x")], [1, str(UUID(int=0)), "a/b", "::1", "http://a.b/", "**********"]),
    "keys": ({1: 0, None: 0, date(2030, 1, 2): 0, (1, "a"): 0, np.int64(2): 0},
             {"1": 0, "null": 0, "2030-01-02": 0, "1,a": 0, "2": 0}),
    "numpy scalars": ([np.bool_(False), np.uint64(2**63), np.float32(0.5), np.float64("inf"), np.str_("a")],
                      [False, 2**63, 0.5, "Infinity", "a"]),
    "numpy arrays": ([np.arange(2000), np.eye(2, dtype=int), np.array(3), np.ma.array([1, 2], mask=[0, 1])],
                     [list(range(2000)), [[1, 0], [0, 1]], 3, [1, None]]),
    "numpy times": ([np.array(["2030-01-02", "NaT"], "datetime64[ns]"), np.timedelta64(10**9, "ns")],
                    [["2030-01-02T00:00:00.000000000", None], "PT1S"]),
    "numpy records": (np.array([(1, 2.5)], [("id", int), ("rate", float)]), [{"id": 1, "rate": 2.5}]),
    "frame": (SALES, [{"city": "Oslo", "cents": 2**60 + 1, "rate": 0.5}, {"city": "Oslo", "cents": 1, "rate": None},
                      {"city": None, "cents": 5, "rate": 2.0}]),
    "indexed frame": (SALES.groupby("city").agg({"cents": ["sum"]}), [{"city": "Oslo", "cents,sum": 2**60 + 2}]),
    "series": ([SALES.cents[1:], pd.Series([1, pd.NA], dtype="Int64"), pd.Series([1, 2], ["a", "a"])],
               [{"1": 1, "2": 5}, [1, None], [{"index": "a", "value": 1}, {"index": "a", "value": 2}]]),
    "fine values": ([pd.Timedelta(1, "ns"), pd.Categorical(["a", None]), UserString("ab"), np.ones(1, np.longdouble)],
                    ["P0DT0H0M0.000000001S", ["a", None], "ab", [1.0]]),
    "pandas times": (pd.Series([pd.Timestamp("2030-01-02"), pd.NaT], pd.period_range("2030-01", periods=2, freq="M")),
                     {"2030-01": "2030-01-02T00:00:00", "2030-02": None}),
}  # fmt: skip


@pytest.mark.parametrize(("result", "expected"), KEPT.values(), ids=KEPT)
def test_an_object_keeps_its_data(result, expected):
    assert json.dumps(kept(result)) == json.dumps(expected)


async def test_a_row_of_postgres_keeps_its_columns(database_url):
    connection = await asyncpg.connect(database_url)
    rows = await connection.fetch("SELECT 1.10 AS total, '00000000-0000-0000-0000-000000000000'::uuid AS id")
    await connection.close()
    assert kept(rows) == [{"total": "1.10", "id": str(UUID(int=0))}]


@pytest.mark.parametrize("wrap", [lambda it: it, lambda it: {it: 1}, Box, lambda it: Invoice(inside=[it]), np.array])
@pytest.mark.parametrize("thing", [Opaque(), ValueError("no"), Point, count()], ids=lambda it: type(it).__name__)
def test_any_other_type_is_refused_by_name(wrap, thing):
    with pytest.raises(BadValue, match=rf"the type {type(thing).__name__}|an iterator"):
        kept(wrap(thing))


@pytest.mark.parametrize("result", [range(10**12), np.broadcast_to(0, (10**6, 10**6))], ids=["range", "array"])
def test_what_is_vast_is_refused_before_it_is_made(result):
    with pytest.raises(BadValue, match="ROUNDEL_MAX_RESULT_BYTES"):
        kept(result)


@pytest.mark.parametrize("wrap", [lambda it: {"inside": it}, Box, lambda it: Invoice(inside=it)])
def test_bytes_are_text_an_attachment_or_a_mark_wherever_they_stand(wrap):
    result = wrap([b"plain s3cret", PNG, bytearray(PDF), memoryview(ZIP), b"\xff\x00"])
    assert next(iter(kept(result).values())) == [
        "plain ***",
        {"type": "image", "url": f"data:image/png;base64,{b64(PNG)}"},
        {"type": "file", "url": f"data:application/pdf;base64,{b64(PDF)}"},
        {"mime_type": "application/zip", "base64": b64(ZIP)},
        {"mime_type": "application/octet-stream", "base64": "/wA="},
    ]
    text = shown(result)
    assert "[44 bytes of application/zip]" in text and "[2 bytes of binary data]" in text
    assert not any(b64(data)[:8] in text for data in (PNG, PDF, ZIP))


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        (f"See {b64(PNG)}.", "See [48 bytes of image/png]."),
        (f"![](data:font/woff;base64,{b64(NOISE[:30])})", "![]([30 bytes of font/woff])"),
        (f"<a>{b64(NOISE)}</a>", "<a>[6000 bytes of binary data]</a>"),
        (encodebytes(NOISE).decode(), "[6000 bytes of binary data]\n"),
        (json.dumps({"data": b64(NOISE[:300])}), '{"data": "[300 bytes of binary data]"}'),
        (f"Got {b64(NOISE[:150])}", "Got [150 bytes of binary data]"),
        (json.dumps({"scan": b64(NOISE[:600])}).replace("/", "\\/"), '{"scan": "[600 bytes of binary data]"}'),
        (
            f'{{"body":"{b64(NOISE[:18])}","encoding":"base64"}}',
            '{"body":"[18 bytes of binary data]","encoding":"base64"}',
        ),
        (b64(b"II*\0" + NOISE[:40]), "[44 bytes of image/tiff]"),
    ],
    ids=["known", "url", "long", "lines", "key", "short", "slashes", "encoding", "tiff"],
)
def test_base64_in_text_is_kept_for_other_tools_and_described_for_the_model(text, seen):
    assert (kept(text), shown(text), shown([text])) == (text, seen, as_text([seen]))


GIF = b"GIF89a\1\0\1\0\0\xff\0,\0\0\0\0\1\0\1\0\0\2\0;"
FILES = {
    "image/gif": GIF,
    "image/png": PNG[:8],
    "application/pdf": b"%PDF-1.4\n%%EOF",
    "image/jpeg": b"\xff\xd8\xff\xe0" + NOISE[:900],
    "application/zip": b"PK\5\6" + bytes(18),
    "application/x-bzip2": bz2.compress(b"a"),
    "application/x-xz": lzma.compress(b"a"),
    "image/avif": b"\0\0\0\x1cftypavif" + bytes(8),
    "application/wasm": b"\0asm\1\0\0\0",
}


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize(
    "around", ["{}", "cursor: {}", "Shot:\n{}\nDone", "a\t{} id=7", "https://a.example/i/{}", "?token={}&a=1", "img_{}"]
)
def test_a_known_kind_of_file_is_marked_at_any_length_and_place(kind, around):
    text, seen = around.format(b64(FILES[kind])), around.format(f"[{len(FILES[kind])} bytes of {kind}]")
    assert (shown(text), shown({"next": text})) == (seen, as_text({"next": seen}))


@pytest.mark.parametrize(
    "write",
    [
        lambda it: "\n".join(textwrap.wrap(it, 72)),
        lambda it: "\r\n  ".join(textwrap.wrap(it, 76)),
        lambda it: quote(it, safe="").replace("%2F", "/", 2),
        lambda it: it.replace("+", "\\u002B").replace("/", "\\/"),
    ],
)
def test_a_file_is_marked_whole_however_it_is_wrapped_or_escaped(write):
    assert shown(write(b64(PNG + NOISE[:1000]))) == "[1048 bytes of image/png]"


def test_other_data_is_marked_after_an_escaped_line_break_and_when_it_is_cut_short():
    assert shown([f"Got:\n{b64(NOISE[:300])}"]) == '["Got:\\n[300 bytes of binary data]"]'
    assert shown(b64(NOISE)[:401]) == "[300 bytes of binary data]"


def test_gzip_is_a_file_unless_it_is_a_cursor():
    packed = b64(gzip.compress(b"7"))
    assert json.loads(shown({"file": packed, "cursor": packed})) == {
        "file": "[21 bytes of application/gzip]",
        "cursor": packed,
    }


def test_tokens_hashes_and_sequences_are_no_binary_data():
    result = {"cursor": b64(NOISE[:1500]), "data": f"0x{NOISE.hex()}", "dna": "ACGT" * 2000, "blob": "main"}
    result |= {"jwt": f"eyJhIjoxfQ.eyJhIjoxfQ.{b64(NOISE[:256])}", "link": f"https://a.example/?s={b64(NOISE[:300])}"}
    result |= {"path": "/srv/Reports/Quarterly_2030/Zurich-Jakarta/Oxbow/viewing_glyph_fix/Monday-459678" * 3}
    result["page"] = {"mimeType": "text/plain", "content": "internationalization_settings_page"}
    result["code"] = 'if url.startswith(("iVBORw0KGgo", "/9j/", "R0lGODlh")):'
    result["ids"] = [b64(NOISE[n : n + 24]) for n in range(150)]
    result["hashes"] = "\n".join(NOISE[n : n + 32].hex() for n in range(100))
    assert json.loads(shown(result)) == result


def test_an_mcp_reply_shows_no_base64_in_its_blocks_its_structured_content_or_its_error():
    sound = b64(NOISE[:30])
    blocks = [
        types.ImageContent(data=b64(PNG), mime_type="image/jpeg"),
        types.AudioContent(data=sound, mime_type="audio/x"),
    ]
    report = {"type": "resource", "resource": {"uri": "file:///a.pdf", "blob": b64(PDF)}}
    reply = types.CallToolResult(content=blocks, structured_content={"again": sound, "more": [report]})
    value = kept(result_of(reply))
    assert value["binary"][0] == {"type": "image", "url": f"data:image/png;base64,{b64(PNG)}"}
    assert value["content"]["more"][0]["resource"]["url"] == f"data:application/pdf;base64,{b64(PDF)}"
    with pytest.raises(ToolError) as failed:
        result_of(reply.model_copy(update={"is_error": True}))
    for text in (shown(result_of(reply)), str(failed.value)):
        assert "[30 bytes of audio/x]" in text and not any(each in text for each in (sound, b64(PNG), b64(PDF)))


def test_an_mcp_reply_keeps_the_digits_of_its_text():
    text = '{"amount":2.000000000000000075}'
    reply = types.CallToolResult(content=[types.TextContent(text=text)], structured_content=json.loads(text))
    assert shown(result_of(reply)) == text


QUOTINGS = (
    json.dumps,
    repr,
    ascii,
    lambda text: repr(text.encode()),
    lambda text: json.dumps(text).replace("/", "\\/"),
)


@pytest.mark.parametrize(
    "secret", ["head'mid\"tail", "head\\\\ntail\\", "'héad\n😀/tail", "\\head+tail=", "head\\u0041tail"]
)
def test_a_secret_is_scrubbed_however_often_it_was_quoted(secret):
    scrubber = Scrubber([secret])
    mixed = [each for rounds in range(4) for each in product(QUOTINGS, repeat=rounds)]
    others = [[json.dumps] * 12, [quote, quote], [json.dumps, quote], [html.escape, json.dumps], [shlex.quote, repr]]
    for quotings in (*mixed, *others):
        text = f"before {secret} after"
        for quoting in quotings:
            text = quoting(text)
        scrubbed = scrubber.text(text)
        assert "tail" not in scrubbed and "before" in scrubbed and "after" in scrubbed, text


@pytest.mark.parametrize("encode", [b64encode, urlsafe_b64encode, encodebytes])
@pytest.mark.parametrize("secret", ["sk-" + "Zq?>~" * 20, "correct horse battery"])
def test_a_secret_is_scrubbed_from_base64_wherever_it_begins(encode, secret):
    for before, quoting in product(range(60), (str, json.dumps)):
        text = quoting(encode(b"u" * before + secret.encode() + b" after").decode())
        scrubbed = Scrubber([secret]).text(text)
        assert scrubbed.count("***") == 1 and len(text) - len(scrubbed) > len(secret), text
        assert Scrubber([secret.swapcase()]).text(text) == text


@pytest.mark.parametrize("secret", ["'tail'x", "tail\\'x", "tail\\\\x"])
def test_scrubbing_a_flood_of_backslashes_takes_little_time(secret):
    began = perf_counter()
    Scrubber([secret]).text("tail" + "\\" * 1_000_000 + "tail" + "%5C" * 300_000)
    assert perf_counter() - began < 5
