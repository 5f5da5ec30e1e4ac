import base64
import datetime
import io
import json
import random
from email.message import EmailMessage

import docx
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from fpdf import FPDF
from pptx.chart.data import CategoryChartData, XyChartData
from pptx.enum.chart import XL_CHART_TYPE

from roundel_memory.parsers import UnparsableFile, parse_file
from tests.memory import samples
from tests.memory.samples import chunks, found, mail, saved, text, workbook

PICTURE = random.Random(1).randbytes(900)
RTF = r"{\rtf1\ansi\ansicpg1250{\fonttbl{\f0 Arial;}}\f0 \'a3\'f3d\'9f costs 5 \u8364?.\par}"


def word(*paragraphs):
    document = docx.Document()
    for xml in paragraphs:
        document.element.body.sectPr.addprevious(parse_xml(f"<w:p {nsdecls('w', 'm')}>{xml}</w:p>"))
    return saved(document)


def run(words, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{words}</w:t></w:r>'


def raised_on_a_slide():
    deck = pptx.Presentation()
    paragraph = deck.slides.add_slide(deck.slide_layouts[5]).shapes.title.text_frame.paragraphs[0]
    for words, baseline in (("25", "0"), ("1", "30000"), (" euros", "0")):
        (piece := paragraph.add_run()).text = words
        piece.font._rPr.set("baseline", baseline)
    return saved(deck)


def raised_in_a_cell(book):
    book.add_worksheet().write_rich_string("A1", "25", book.add_format({"font_script": 1}), "1", " euros")


def printed(html):
    document = FPDF()
    document.add_page()
    document.write_html(html)
    return bytes(document.output())


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("a.html", lambda: "25<sup>1</sup> euros"),
        ("a.html", lambda: "<style>.c1{vertical-align:super}</style>25<span class='c1'>1</span> euros"),
        ("a.docx", lambda: word(run("25") + run("1", '<w:vertAlign w:val="superscript"/>') + run(" euros"))),
        ("a.rtf", lambda: r"{\rtf1 25{\super 1} euros{\v hidden}}"),
        ("a.rtf", lambda: r"{\rtf1 25\super 1\nosupersub  euros}"),
        ("a.pptx", raised_on_a_slide),
        ("a.xlsx", lambda: workbook(raised_in_a_cell)),
        ("a.pdf", lambda: printed("25<sup>1</sup> euros")),
    ],
)
def test_a_raised_digit_does_not_join_the_number_before_it(name, make):
    assert text(name, make()) == "25^1 euros"


@pytest.mark.parametrize(
    ("html", "seen"),
    [
        ("10<sup>-3</sup>, <sup>1</sup>25, 2<sup>1</sup><sup>0</sup>, 101<sub>2</sub>", "10^(-3), ^(1)25, 2^10, 101_2"),
        ("H<sub>2</sub>O, 1<sup>st</sup>, Acme<sup>®</sup>, 25<sup>[1]</sup>", "H2O, 1st, Acme®, 25[1]"),
        ("<s>40</s>30 <span style='display: none'>0025</span>25", "~~40~~30 25"),
        ("<math><mfrac><mn>1</mn><msup><mi>x</mi><mn>2</mn></msup></mfrac></math>", "(1)/(x^2)"),
        ("Sum<input value=500><input type=hidden value=1><input type=checkbox checked>Paid", "Sum 500 [x] Paid"),
        ("<select><option>Red<option selected>Blue</select><textarea>Soon</textarea>", "Blue Soon"),
        ("<ol start=3><li>Pay<li><p>Ship</ol>", "3. Pay\n4. Ship"),
        ("<script src='a.js'/><p>Text", "Text"),
        ("<b>" * 5000 + "Deep", "Deep"),
    ],
    ids=range(9),
)
def test_what_a_reader_of_a_page_sees_is_in_its_text(html, seen):
    assert text("a.html", html) == seen


def test_words_equations_fields_and_forms_are_in_the_text():
    def field(data, kind):
        begin = f'<w:fldChar w:fldCharType="begin"><w:ffData>{data}</w:ffData></w:fldChar>'
        steps = (begin, f"<w:instrText>{kind}</w:instrText>", '<w:fldChar w:fldCharType="end"/>')
        return "".join(f"<w:r>{step}</w:r>" for step in steps)

    half = "<m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f>"
    colours = '<w:ddList><w:result w:val="1"/><w:listEntry w:val="Red"/><w:listEntry w:val="Blue"/></w:ddList>'
    document = word(
        run("Rate ") + f"<m:oMath>{half}</m:oMath>",
        run("Total ") + f'<w:fldSimple w:instr="=SUM(ABOVE)">{run("77")}</w:fldSimple>' + run("0", "<w:vanish/>"),
        run("Colour") + field(colours, "FORMDROPDOWN") + field("<w:checkBox><w:checked/></w:checkBox>", "FORMCHECKBOX"),
    )
    assert text("a.docx", document) == "Rate $\\frac{1}{2}$\nTotal 77\nColour Blue [x]"


def test_signs_that_word_stores_apart_from_its_text_are_in_it():
    signs = '<w:r><w:sym w:font="Symbol" w:char="F0B3"/><w:noBreakHyphen/></w:r>'
    raised = run("1", '<w:position w:val="8"/>')
    assert text("a.docx", word(signs + run("5") + raised + run(" m", '<w:rFonts w:ascii="Symbol"/>'))) == "≥-5^1 μ"
    fonts = r"{\fonttbl{\f0\froman Times;}{\f3\fcharset2{\*\panose 05}Symbol;}}"
    field = r'{\field{\*\fldinst SYMBOL 163 \\f "Symbol" \\s 11}{\fldrslt\f3}}'
    assert text("a.rtf", rf"{{\rtf1{fonts}\f0 {{\f3\'b3}}5{{\deleted 0}} {{\f3 m}}g {field}9}}") == "≥5 μg ≤9"


def test_rows_within_a_content_control_are_read_and_text_that_is_passed_over_is_named():
    document = docx.Document(io.BytesIO(samples.as_docx([["Part", "Net"], ["Hinge", "10"]])))
    row, control = document.tables[0].rows[1]._tr, parse_xml(f"<w:sdt {nsdecls('w')}><w:sdtContent/></w:sdt>")
    row.addprevious(control)
    control[0].append(row)
    document.add_paragraph()._p.append(parse_xml(f"<w:unheardOf {nsdecls('w')}>{run('Surcharge')}</w:unheardOf>"))
    whole = found("a.docx", saved(document))
    assert whole.chunks[0].text == "Part | Net\nHinge | 10"
    assert whole.note == "Left out: some text, with the words Surcharge."


@pytest.mark.parametrize(("form", "shown"), [("0;[Red]0", "-5"), ("0;[Red]-0", "-5"), ("0_);[Red](0)", "(5)")])
def test_a_number_that_only_its_colour_shows_to_be_negative_has_its_sign(form, shown):
    book = workbook(lambda book: book.add_worksheet("Fees").write("A1", -5, book.add_format({"num_format": form})))
    assert chunks("a.xlsx", book) == [("Fees, row 1", shown)]


def test_a_writers_placeholder_is_not_taken_for_a_formulas_result():
    def fill(book):
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["Part", "Net", "Gross", "Tax"])
        sheet.write_row("A2", ["Hinge", 0, "=B2+12"])
        sheet.write_row("A3", ["Bolt", 20])
        sheet.write_formula("C3", "=B3+12", None, 32)
        sheet.write_array_formula("D2:D3", "{=B2:B3+1}")

    book = found("a.xlsx", workbook(fill))
    assert book.chunks[0].text == "Part: Hinge; Net: 0\nPart: Bolt; Net: 20; Gross: 32"
    assert "never calculated" in book.note


def test_a_cell_that_is_struck_out_is_noted():
    book = workbook(lambda book: book.add_worksheet().write("A1", 40, book.add_format({"font_strikeout": True})))
    assert "struck out" in found("a.xlsx", book).note


def test_a_charts_values_stay_with_their_categories():
    gaps, grouped, scattered = CategoryChartData("0%"), CategoryChartData(), XyChartData()
    gaps.categories = [datetime.date(2026, month, 1) for month in (1, 2, 3)]
    gaps.add_series("East", (0.07, None, 0.3))
    gaps.add_series("West", (0.4, 0.5, 0.6))
    for year in ("FY25", "FY26"):
        group = grouped.add_category(year)
        group.add_sub_category("H1")
        group.add_sub_category("H2")
    grouped.add_series("Sales", (1, 2, 3, 4))
    scattered.add_series("Load").add_data_point(7, 70)
    deck = pptx.Presentation()
    for data in (gaps, grouped, scattered):
        kind = XL_CHART_TYPE.XY_SCATTER if data is scattered else XL_CHART_TYPE.LINE
        deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_chart(kind, 0, 0, 10**6, 10**6, data)
    first, second, third = (each for _, each in chunks("a.pptx", saved(deck)))
    assert first == "2026-01-01; East: 7%; West: 40%\n2026-02-01; West: 50%\n2026-03-01; East: 30%; West: 60%"
    assert second.endswith("| FY25 H2 | 2 |\n| FY26 H1 | 3 |\n| FY26 H2 | 4 |")
    assert third.endswith("Load |\n| 7 | 70 |")


def test_an_attachment_is_read_in_the_charset_that_its_message_declares():
    message = EmailMessage()
    message.add_attachment("5 € due", filename="a.txt", charset="iso-8859-15")
    message.add_attachment("<p>śą", "html", filename="b.html", charset="iso-8859-2")
    assert [each for _, each in chunks("a.eml", bytes(message))] == ["5 € due", "śą"]


def test_malformed_headers_do_not_lose_a_message():
    message = 'From: "\nTo: a@[\nSubject: Größe für Käse\n\nText'.encode("cp1252")
    assert text("a.eml", message) == 'Subject: Größe für Käse\nFrom: "\nTo: a@[\nText'


def test_the_values_of_an_rtf_form_are_in_the_text():
    box = r"{\field{\*\fldinst FORMCHECKBOX{\*\formfield{\fftype1\ffres25\ffdefres1}}}{\fldrslt}}"
    choice = r"{\field{\*\fldinst FORMDROPDOWN{\*\formfield{\fftype2\ffres1{\*\ffl Red}{\*\ffl Blue}}}}{\fldrslt}}"
    assert text("a.rtf", rf"{{\rtf1 Paid{box}{choice}}}") == "Paid [x] Blue"


def test_text_that_is_struck_out_in_a_pdf_is_marked():
    document = FPDF()
    document.add_page()
    document.set_font("helvetica", size=12)
    for line in ("Was ~~40 EUR~~, now --30--", "Code ~~77~~88", "Crossed by a grid", "Total 12"):
        document.cell(text=line, markdown=True, new_x="LMARGIN", new_y="NEXT", h=10)
    document.line(0, 35, 200, 35)
    with document.highlight("", type="StrikeOut"):
        document.text(11, 70, "Void")
    page = found("a.pdf", bytes(document.output()))
    assert page.chunks[0].text == "Was ~~40~~ ~~EUR,~~ now 30\nCode 7788\nCrossed by a grid\nTotal 12\n~~Void~~"
    assert page.note == "Left out: which parts of words are struck out, on pages 1."


def test_the_values_of_a_pdf_form_are_in_the_text():
    widget = "<</Type/Annot/Subtype/Widget/Rect[0 0 99 20]"
    objects = [
        "<</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[4 0 R 5 0 R]>>>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Annots[4 0 R 5 0 R]>>",
        f"{widget}/FT/Tx/T(f1)/TU(Amount)/V(500)>>",
        f"{widget}/FT/Btn/T(Paid)/V/Yes/AS/Yes/AP<</N<</Yes 6 0 R>>>>>>",
        "<</Length 0>>stream\n\nendstream",
    ]
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    assert text("a.pdf", f"%PDF-1.7\n{body}trailer<</Root 1 0 R>>") == "Amount: 500\nPaid: [x] Yes"


def test_a_workbook_shows_its_values_as_excel_does_and_says_what_is_left_out():
    def fill(book):
        sheet = book.add_worksheet("Rates")
        sheet.write_row("B3", ["Rate", "Fee", "Zip", "Due", "Twice"])
        shown = [(0.035, "0.0%"), (1234.5, '#,##0.00 "€"'), (501, "00000"), (46054, "dd/mm/yyyy")]
        for column, (value, form) in enumerate(shown, 1):
            sheet.write(3, column, value, book.add_format({"num_format": form}))
        sheet.write_formula("F4", "=C4*2", None, 2469)
        sheet.set_row(3, options={"hidden": True})  # As by a filter.
        (old := book.add_worksheet("Old")).write("A1", "Stale")
        old.hide()
        book.add_worksheet("New").write_formula("A1", "=1+1", None, "")

    book = parse_file("a.xlsx", workbook(fill))
    assert [(chunk.place, chunk.text) for chunk in book.chunks] == [
        ("Rates, row 4", "Rate: 3.5%; Fee: 1,234.50 €; Zip: 00501; Due: 2026-02-01; Twice: 2469")
    ]
    assert "the hidden sheet Old" in book.note and "never calculated" in book.note


def test_slides_are_cited_by_number_and_have_their_notes():
    deck = pptx.Presentation()
    first, _, third = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in range(3))
    first.shapes.title.text, first.notes_slide.notes_text_frame.text = "Fees", "Speak up"
    third.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Thanks"
    assert chunks("a.pptx", saved(deck)) == [("Fees, slide 1", "Fees\nSpeak up"), ("slide 3", "Thanks")]


@pytest.mark.parametrize("name", ["a.eml", "a.txt", "1712.M1.host"])
@pytest.mark.parametrize("options", [{"cte": "base64"}, {"cte": "quoted-printable", "charset": "iso-8859-2"}])
def test_an_email_is_decoded_whatever_it_is_called(name, options):
    message = found(name, mail("Wysyłka = jutro.", subject="Łódź", **options).as_bytes())
    assert message.title == "Łódź"
    assert [it.text for it in message.chunks] == ["Subject: Łódź\nFrom: Zoë <zoe@example.com>\nWysyłka = jutro."]


def test_attachments_are_read_or_named():
    message = mail("Plain", "<p>Rich</p>")
    message.add_attachment(RTF.encode(), "application", "octet-stream", filename="terms.rtf")
    message.add_attachment(mail("Earlier", subject="Old"))
    message.add_attachment(PICTURE, "image", "png", filename="scan.png")
    message.add_attachment(b"\x1f\x8b\x08\0" + PICTURE, "application", "gzip", filename="all.gz")
    whole = found("a.eml", message.as_bytes())
    assert [(it.place, it.text.rpartition("\n")[2]) for it in whole.chunks] == [
        ("", "Rich"),
        ("terms.rtf", "Łódź costs 5 €."),
        ("forwarded.eml", "Earlier"),
    ]
    assert "the picture scan.png; the attachment all.gz (It is binary" in whole.note


def test_a_mailbox_is_cited_by_message():
    box = b"\n".join(mail(f"Text {n}", subject=f"S{n}", cte="base64").as_bytes(unixfrom=True) for n in (1, 2))
    assert [(place, each[-6:]) for place, each in chunks("Inbox", box)] == [
        ("S1 (message 1)", "Text 1"),
        ("S2 (message 2)", "Text 2"),
    ]


def test_an_outlook_message_is_read():
    message = found("a.msg", samples.as_outlook("Łódź", "The fee is 5 €."))
    assert (message.title, message.chunks[0].text.split("\n")[-1]) == ("Łódź", "The fee is 5 €.")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.doc", RTF),
        ("a.txt", "\ufeff" + RTF),
        ("a.xls", "<table><tr><td>&#321;ódź costs 5 &euro;.</table>"),
        ("a.zip", word(run("Łódź costs 5 €."))),
        ("a.ipynb", json.dumps({"cells": [{"source": ["Łódź costs 5 €."]}]})),
    ],
    ids=range(5),
)
def test_a_format_is_known_by_its_content(name, content):
    assert text(name, content) == "Łódź costs 5 €."


def test_base64_within_text_is_left_out_and_said_to_be():
    page = found("a.md", f"See ![it](data:image/png;base64,{base64.b64encode(PICTURE).decode()}).")
    assert (page.chunks[0].text, page.note) == ("See ![it](data:image/png;base64,…).", "Left out: data in base64.")
    hashes = "\n".join(PICTURE[at : at + 32].hex() for at in range(9))
    assert text("a.txt", hashes) == hashes


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", base64.encodebytes(PICTURE), "base64"),
        ("a.txt", b"%!PS-Adobe-3.0\n", "PostScript"),
        ("a.xml", b'<?xml version="1.0"?>\n<?mso-application progid="Excel.Sheet"?>', "Save it as"),
        ("a.xls", bytes.fromhex("d0cf11e0a1b11ae1") + "Workbook".encode("utf-16-le"), "Save it as XLSX"),
        ("a.rtf", RTF[:-9].encode(), "corrupt"),
        ("a.xlsx", samples.as_xlsx([["a"]])[:900], "corrupt"),
        ("a.msg", samples.as_outlook("a", "b")[:1500], "corrupt"),
        ("a.eml", b"Content-Type: multipart/encrypted; boundary=b\n\n--b--", "encrypted"),
        ("a.eml", b"Content-Transfer-Encoding: base64\n\naGVsbG8gd", "cut short"),
        ("a.html", b"<table>" + b"<tr><td colspan=1000 rowspan=0>a<td>b" * 200, "more than 1,000,000 cells"),
    ],
    ids=range(10),
)
def test_what_is_encoded_and_not_read_is_refused_with_its_cause(name, content, cause):
    with pytest.raises(UnparsableFile, match=cause):
        found(name, content)
