import io
import zipfile

import docx
import pytest
from fpdf import FPDF
from PIL import Image

from roundel_memory.parsers import UnparsableFile, chunk_text, files, parse_file
from roundel_project.text import BadEncoding, decode, decode_with_note
from tests.memory.samples import chunks


def pdf(*pages, password=None):
    """A page of None is a picture."""
    document = FPDF()
    document.set_title("The Manual")
    document.set_font("helvetica")
    for text in pages:
        document.add_page()
        document.multi_cell(0, text=text) if text else document.image(Image.new("L", (20, 20)))
    if password:
        document.set_encryption("owner", password)
    return bytes(document.output())


def word():
    document, saved = docx.Document(), io.BytesIO()
    document.add_heading("Handbook", 0)
    document.add_paragraph("Für alle: 退款 & <more>.")
    document.add_heading("Limits", 2)
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, ("Refund", "500"), strict=True):
        cell.text = text
    document.save(saved)
    return saved.getvalue()


def test_markdown_is_cut_at_headings_and_not_at_comments_in_code():
    text = "---\ntitle: Guide\n---\n# Refunds\nIntro.\n\n## Limits\n```sh\n# a comment\n```\n\nOther\n=====\nEnd.\n"
    assert parse_file("a.MD", text.encode()).title == "Guide"
    assert chunks("a.MD", text)[1:] == [
        ("Refunds, lines 4-5", "# Refunds\n\nIntro."),
        ("Refunds > Limits, lines 7-10", "## Limits\n\n```sh\n# a comment\n```"),
        ("Other, lines 12-14", "Other\n=====\n\nEnd."),
    ]


def test_source_is_cut_between_definitions():
    functions = [f"def f{n}():\n    a = 1\n\n" + "    a += 1\n" * 70 for n in range(3)]
    assert chunks("a.py", "\n\n".join(functions)) == [
        (f"lines {1 + 75 * n}-{73 + 75 * n}", function.rstrip()) for n, function in enumerate(functions)
    ]


@pytest.mark.parametrize("piece", ["One short sentence. ", "退款需要经理批准。", "x", "line\n", "paragraph\n\n"])
def test_long_text_is_cut_evenly_at_its_breaks_and_loses_nothing(piece):
    text = piece * (10_000 // len(piece))
    texts = [chunk.text for chunk in chunk_text(text)]
    assert "".join("".join(texts).split()) == "".join(text.split())
    assert all(700 < len(each) <= 1500 and each.endswith(piece.strip()) for each in texts[:-1])


def test_html_gives_what_a_reader_sees():
    page = """<title>Help</title><style>p{}</style><nav><p>Menu</nav><h1>Refunds</h1><p>Caf&eacute; <b>bi</b>lls
    <script>x="<p>"</script><h2>Limits</h2><table><tr><td><p>EU</p><td>500</table>"""
    assert parse_file("a.html", page.encode()).title == "Help"
    assert chunks("a.html", page) == [("Refunds", "Refunds\nCafé bills"), ("Refunds > Limits", "Limits\nEU | 500")]


@pytest.mark.parametrize("page", ["<div><nav><div>Menu</div>Home</div><p>Text", "<nav><ul><li>Menu</ul><main>Text"])
def test_a_menu_that_is_never_closed_does_not_swallow_the_page(page):
    assert chunks("a.html", page) == [("", "Text")]


def test_html_that_was_cut_short_keeps_its_text():
    assert chunks("a.html", "<p>Call AT&T") == chunks("a.html", "<p>Call AT&T" + "<a " * 20_000) == [("", "Call AT&T")]


def test_a_pdf_is_cited_by_page_and_names_its_scanned_pages():
    found = parse_file("renamed.txt", pdf("Café rules", None, "ERR_4012"))
    assert (found.title, found.note) == ("The Manual", "Scanned pages were left out: 2. They need OCR.")
    assert [(chunk.place, chunk.text) for chunk in found.chunks] == [("page 1", "Café rules"), ("page 3", "ERR_4012")]


def test_docx_is_cited_by_heading():
    assert chunks("a.docx", word()) == [
        ("Handbook", "Handbook\nFür alle: 退款 & <more>."),
        ("Handbook > Limits", "Limits\nRefund | 500"),
    ]


@pytest.mark.parametrize(
    "content",
    [
        'Name,Price\nCafé,"1,5"\nTea,2'.encode(),
        "Name;Price\r\nCafé;1,5\r\nTea;2\r\n;\r\n".encode("cp1252"),
        "Name\tPrice\r\nCafé\t1,5\r\nTea\t2\r\n".encode("utf-16"),
        "Name\tPrice\rCafé\t1,5\rTea\t2".encode("utf-16-be"),
        "sep=;\nName;Price\nCafé;1,5\nTea;2".encode("utf-8-sig"),
    ],
)
def test_csv_reads_the_same_however_it_was_saved(content):
    assert chunks("a.CSV", content) == [("rows 2-3", "Name: Café; Price: 1,5\nName: Tea; Price: 2")]


@pytest.mark.parametrize("above", ["Prices, 2026;;\nBy;Ann;\n;;\n", "Prices, 2026\nBy Ann\n\n"])
def test_title_rows_are_not_taken_for_the_header(above):
    found = parse_file("a.csv", f"{above}Name;Price;Note\nTea;2;\nJam;3;\n".encode())
    assert found.title == "Prices, 2026"
    assert found.chunks[0].text.endswith("By Ann\nName: Tea; Price: 2\nName: Jam; Price: 3")


def test_json_lines_are_read_as_their_values():
    lines = '{"a": {"b": "caf\\u00e9\\u0000\\ud800"}, "n": [1.50, 0, false]}\n\n"plain"\n'
    assert chunks("a.jsonl", lines) == [("lines 1-3", "a.b: café  ; n: 1.50; n: 0; n: false\nplain")]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("返金には上司の承認が必要です。詳しくは経理部までお問い合わせください。", "cp932"),
        ("退款需要经理批准。如有问题请联系财务部门。我们会在三个工作日内处理。", "gbk"),
        ("“Déjà vu” costs 5 €, Größe egal", "cp1252"),
        ("Tea is £5, and jam £7", "cp1252"),
        ("Item,Price\nTea,£611.50", "cp1252"),
        ("Łódź; Wysyłka do Łodzi będzie jutro.", "cp1250"),
        ("İade işlemi beş gün sürer", "cp1254"),
        ("Επιστροφές χρημάτων γίνονται εντός πέντε ημερών.", "cp1253"),
        ("Возврат занимает пять дней", "cp1251"),
        ("退款需要经理批准。如有问题请联系财务部门。", "utf-16-le"),
        ("返金には上司の承認が必要です。", "iso2022_jp"),
        ("환불은 승인이 필요합니다.", "iso2022_kr"),
    ],
)
def test_legacy_code_pages_are_told_apart(text, encoding):
    assert [each for _, each in chunks("a.txt", text.encode(encoding))] == [text]


@pytest.mark.parametrize(
    ("head", "encoding"),
    [
        ('<meta charset="iso-8859-2">', "iso8859-2"),
        ('<meta http-equiv="Content-Type" content="text/html; charset=windows-1257">', "cp1257"),
        ('<meta charset="utf-8">', "utf-16"),
    ],
)
def test_a_page_is_read_in_the_charset_that_it_declares(head, encoding):
    assert chunks("a.html", f"{head}<p>ą 5".encode(encoding)) == [("", "ą 5")]


@pytest.mark.parametrize("head", ["", '<meta charset="iso-8859-1">'])
def test_a_page_that_declares_no_charset_or_too_narrow_a_one_is_read_as_other_text_is(head):
    assert chunks("a.html", f"{head}<p>“Käse” für 5 €".encode("cp1252")) == [("", "“Käse” für 5 €")]


def test_a_stray_byte_in_a_page_that_declares_utf8_is_noted_and_garbles_nothing_else():
    found = parse_file("a.html", '<meta charset="utf-8"><p>Größe '.encode() + b"\xe9 5")
    assert found.chunks[0].text == "Größe \ufffd 5"
    assert "damaged" in found.note


@pytest.mark.parametrize("text", ["GIF89a is a format", "# coding: latin-1\ncafé", "a\x1a", "1 +AGE- 2"])
def test_valid_utf8_is_utf8_whatever_it_looks_like(text):
    assert decode(text.encode()) == (text, "utf-8")


def test_colour_codes_do_not_cling_to_words():
    log = "\x1b[1;31mFailed\x1b[0m to pay"
    assert chunks("build.log", log)[0][1] == chunk_text(log)[0].text == "Failed to pay"


FORMS = {"a.txt": b"", "a.html": b"<p>", "a.eml": b"MIME-Version: 1.0\nSubject: Fees\n\n"}


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize(
    ("content", "text", "note"),
    [
        ("退款需要批准".encode() + b"\xe9", "退款需要批准\ufffd", "damaged"),
        ("Café ".encode() + b"\x96 5", "Café \ufffd 5", "damaged"),
        ("Größe 5 €".encode()[:-1] + b" each", "Größe 5 \ufffd each", "damaged"),
        ("返金には承認".encode("iso2022_jp"), "返金には承認", "taken to be iso2022_jp"),
        ("Tea is £5".encode("cp1252"), "Tea is £5", "taken to be cp1252"),
        ("Tea is £5".encode(), "Tea is £5", ""),
    ],
)
def test_a_stray_byte_garbles_nothing_else_and_a_note_names_it_or_a_guess(name, content, text, note):
    found = parse_file(name, FORMS[name] + content)
    assert found.chunks[-1].text.endswith(text)
    assert note in found.note
    assert bool(found.note) == bool(note)


@pytest.mark.parametrize(
    ("line", "encoding"), [("Возврат занимает пять дней", "cp1251"), ("Książka już wysłana do Łodzi", "cp1250")]
)
def test_one_line_in_a_code_page_is_read_among_many_in_english(line, encoding):
    english = "Refunds take five days, and need the approval of a manager.\r\n" * 400
    assert line in decode_with_note(f"{english}{line}\r\n{english}".encode(encoding))[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [("Größe ".encode() + b"\x96 5", "utf-8 that is damaged at byte 8"), (b"\x8f 5", "cannot be told")],
)
def test_text_that_can_have_no_note_is_refused_if_it_is_damaged_or_a_weak_guess(content, cause):
    with pytest.raises(BadEncoding, match=f"{cause}.*Save it as UTF-8"):
        decode(content)


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.txt", lambda: b"", "empty"),
        ("a.md", lambda: b"\xef\xbb\xbf \r\n", "empty"),
        ("a.txt", lambda: bytes(range(256)) * 4, "binary"),
        ("a.txt", lambda: b"\x08\x96\x01\x12\x03abc\x18\x02" * 9, "binary"),
        ("a.txt", lambda: b"\0a\0b\0c\0\0" * 9, "binary"),
        ("a.jsonl", lambda: b'{}\n{"a": ', "Line 2 is not JSON"),
        ("a.jsonl", lambda: b"[" * 50_000, "nested too deeply"),
        ("a.pdf", lambda: pdf("Text")[:200], "corrupt"),
        ("a.pdf", lambda: pdf("Text", password="secret"), "encrypted"),
        ("a.pdf", lambda: pdf(None), "scanned"),
        ("a.docx", lambda: word()[:5000], "corrupt"),
        ("a.docx", lambda: bytes.fromhex("d0cf11e0a1b11ae1") + "EncryptedPackage".encode("utf-16-le"), "encrypted"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(name, make, cause):
    with pytest.raises(UnparsableFile, match=cause):
        parse_file(name, make())


def swollen(mebibytes):
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("word/document.xml", b"<a>" + b"<b/>" * (mebibytes << 18) + b"</a>")
    return saved.getvalue()


@pytest.mark.long
@pytest.mark.parametrize(
    ("mebibytes", "limits", "cause"),
    [
        (129, {}, "unpacks to more than 128 MiB"),
        (60, {"MAX_MEMORY_BYTES": 200 << 20}, "more than 200 MiB of memory"),
        (60, {"MAX_SECONDS": 1}, "more than 1 seconds"),
    ],
)
def test_a_small_file_that_unpacks_to_too_much_is_stopped(monkeypatch, mebibytes, limits, cause):
    for name, value in limits.items():
        monkeypatch.setattr(files, name, value)
    with pytest.raises(UnparsableFile, match=cause):
        parse_file("a.docx", swollen(mebibytes))
