from functools import partial

import pytest

from tests.memory import samples
from tests.memory.samples import LEFT, UP, as_csv, as_html, chunks, found, text

WITH_MERGES = {
    "a.docx": samples.as_docx,
    "a.xlsx": samples.as_xlsx,
    "a.pptx": samples.as_pptx,
    "a.rtf": samples.as_rtf,
    "a.pdf": samples.as_pdf,
    "a.html": as_html,
    "a.eml": lambda rows: samples.mail("See the table.", as_html(rows)).as_bytes(),
}
ALL = WITH_MERGES | {
    "a.csv": as_csv,
    "a.md": samples.as_markdown,
    "quoted.md": lambda rows: "> " + samples.as_markdown(rows).replace("\n", "\n> "),
    "html.md": as_html,
    "unruled.pdf": partial(samples.as_pdf, borders="NONE"),
}
FEES = [
    ["Region", "Plan", "Fee", LEFT],
    [UP, UP, "Net", "Gross"],
    ["North", "Basic", "10", "12"],
    [UP, "Plus", "", "30"],
    ["South", "Trial", "free", LEFT],
]
PRICES = [["Part", "Net", "Gross"], *([f"KX-{n}", "" if n % 7 == 0 else f"{n}0", f"{n}2"] for n in range(1, 121))]


@pytest.mark.parametrize("name", WITH_MERGES)
def test_values_keep_their_columns_past_merged_and_empty_cells(name):
    assert text(name, WITH_MERGES[name](FEES)).split("\n")[-3:] == [
        "Region: North; Plan: Basic; Fee Net: 10; Fee Gross: 12",
        "Region: North; Plan: Plus; Fee Gross: 30",
        "Region: South; Plan: Trial; Fee Net: free; Fee Gross: free",
    ]


@pytest.mark.parametrize("name", ALL)
def test_every_row_of_a_long_table_has_its_columns_names(name):
    lines = text(name, ALL[name](PRICES)).split("\n")
    assert [line for line in lines if "KX" in line] == [
        f"Part: {part}; {f'Net: {net}; ' if net else ''}Gross: {gross}" for part, net, gross in PRICES[1:]
    ]


@pytest.mark.parametrize("name", ["a.docx", "a.xlsx", "a.html", "a.pdf"])
def test_a_first_row_that_may_be_data_names_nothing_and_is_repeated_in_each_passage(name):
    rows = [["Customer", "Acme"], *([f"Instalment {n}", f"{n}5"] for n in range(150))]
    passages = [each for _, each in chunks(name, ALL[name](rows))]
    assert len(passages) > 1 and all(each.startswith("Customer | Acme\nInstalment") for each in passages)
    assert "\nInstalment 149 | 1495" in passages[-1]


def test_an_empty_corner_keeps_its_place():
    assert text("a.html", as_html([["", "EU"], ["Q1", "5"]])) == "|  | EU |\n| Q1 | 5 |"


@pytest.mark.parametrize(
    "lines",
    [
        ["\t".join(row) for row in PRICES],
        samples.as_markdown(PRICES).split("\n"),
        ["".join(cell.ljust(8) for cell in row).rstrip() for row in [PRICES[0], ["-----"] * 3, *PRICES[1:]]],
    ],
)
def test_a_table_in_plain_text_has_its_header_in_each_passage(lines):
    passages = [each.split("\n") for _, each in chunks("a.txt", "\n".join(lines * 2))]
    assert len(passages) > 1 and {each[0] for each in passages} == {lines[0]}
    assert {line for each in passages for line in each} == set(lines)


def test_a_row_that_is_longer_than_a_passage_is_cut_between_values():
    rows = [["Part", *(f"Month {n}" for n in range(200))], ["Hinge", *(f"{n}5" for n in range(200))]]
    passages = [each for _, each in chunks("a.csv", as_csv(rows))]
    assert len(passages) > 1 and all(each.startswith("Part: Hinge; Month") for each in passages)
    assert all(f"; Month {n}: {n}5" in "".join(passages) for n in range(200))


def test_a_header_of_two_rows_survives_being_saved_as_csv():
    assert text("a.csv", as_csv(FEES)).split("\n")[0] == "Region: North; Plan: Basic; Fee Net: 10; Fee Gross: 12"


def test_the_first_record_of_a_csv_with_no_header_names_no_columns():
    assert text("a.csv", "Ann,Oslo,500\nBob,Rome,5\nCy,Bern,7") == "Ann | Oslo | 500\nBob | Rome | 5\nCy | Bern | 7"


def test_a_wide_table_whose_columns_are_named_by_numbers_keeps_each_value_under_its_name():
    rows = [["Part", *map(str, range(300))], *([f"KX-{n}", *(f"{n}.{day}" for day in range(300))] for n in range(9))]
    values = {}
    for _, passage in chunks("a.csv", as_csv(rows)):
        names = []
        for key, *cells in (line.split(" | ") for line in passage.split("\n")):
            names = cells if key == "Part" else names
            values |= {(key, name): cell for name, cell in zip(names, cells, strict=True)}
    assert all(values[f"KX-{n}", str(day)] == f"{n}.{day}" for n in range(9) for day in range(300))


def test_a_line_of_metadata_is_not_the_header_of_a_table_that_is_as_wide():
    assert text("a.csv", "Author,Ann\n\nPart,Net\nHinge,1\nBolt,3").endswith("Part: Hinge; Net: 1\nPart: Bolt; Net: 3")
    assert text("a.csv", "Part,Net\n\nHinge,1\nBolt,3") == "Part: Hinge; Net: 1\nPart: Bolt; Net: 3"
    assert text("a.csv", "Name,City\n\nAnn,Oslo\nBob,Rome") == "Name: Ann; City: Oslo\nName: Bob; City: Rome"


def test_a_blank_row_ends_a_table_only_if_another_header_follows():
    rows = "Part,Net,Gross\nHinge,1,2\nBolt,3,4\n\nNut,5,6\nPin,7,8\n\nStaff\nName,Age,Desk\nAnn,31,9\nBob,42,7"
    assert text("a.csv", rows).split("\n")[3:] == [
        "Part: Pin; Net: 7; Gross: 8",
        "Staff",
        "Name: Ann; Age: 31; Desk: 9",
        "Name: Bob; Age: 42; Desk: 7",
    ]


def test_a_table_that_lays_a_page_out_is_read_as_the_page():
    inner = "<table><tr><th>Part<th>Net<tr><td>Hinge<td>10</table>"
    page = f"<table><tr><td>Menu<td><h1>Prices</h1>{inner}<tr><td>Imprint<td>Contact</table>"
    assert chunks("a.html", page) == [("", "Menu"), ("Prices", "Prices\nPart: Hinge; Net: 10\nImprint\nContact")]


def test_a_pdf_table_without_rules_may_have_cells_that_wrap():
    long = "a long description that has to wrap over several lines of its cell"
    rows = [["Part", "Kind", "Net"], ["Hinge", long, "10"], [long, "Bolt", "20"], ["Nut", "", "30"]]
    assert text("a.pdf", samples.as_pdf(rows, "NONE")).split("\n") == [
        f"Part: Hinge; Kind: {long}; Net: 10",
        f"Part: {long}; Kind: Bolt; Net: 20",
        "Part: Nut; Net: 30",
    ]


def test_a_part_number_that_wraps_at_its_hyphen_stays_whole_and_in_its_column():
    rows = [["Part", "Kind", "Net"], ["KX-\n10", "Hinge", "10"], ["KX-\n11", "Bolt", "20"]]
    assert text("a.pdf", samples.as_pdf(rows, "NONE")).split("\n")[-1] == "Part: KX-11; Kind: Bolt; Net: 20"


def test_a_pdf_table_that_cannot_be_made_out_is_named_in_the_note():
    assert "which columns" in found("a.pdf", samples.as_pdf([["1", "2", "3"]] * 4, "NONE")).note
