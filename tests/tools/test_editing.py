import codecs

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from roundel import NOT_DONE
from roundel.tools import UNKNOWN
from roundel_tools.builtin.files import edit_file, write_file
from roundel_tools.builtin.line_endings import plain, replaced

BEFORE = "name = “café”\nprice = 5 €\nend"
AFTER = "name = “thé”\nsize = ½\nprice = 6 €\nend"
EDIT = {"path": "a.txt", "old_string": "café”\nprice = 5", "new_string": "thé”\nsize = ½\nprice = 6"}
FORMS = {
    "utf-8": (b"", "utf-8"),
    "utf-8 with a mark": (codecs.BOM_UTF8, "utf-8"),
    "utf-16-le": (codecs.BOM_UTF16_LE, "utf-16-le"),
    "utf-16-be": (codecs.BOM_UTF16_BE, "utf-16-be"),
    "utf-16 with no mark": (b"", "utf-16-le"),
    "windows-1252": (b"", "cp1252"),
}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("form", FORMS)
async def test_a_file_is_read_searched_edited_and_rewritten_in_the_form_it_was_saved_in(use, root, form, end):
    def saved(text):
        mark, encoding = FORMS[form]
        return mark + text.replace("\n", end).encode(encoding)

    (file := root / "a.txt").write_bytes(saved(BEFORE))
    assert (await use("read_file", {"path": "a.txt", "limit": 1})).result == f"name = “café”{end}"
    assert (await use("grep", {"pattern": "€$"})).result == "a.txt:2:price = 5 €"
    assert (await use("edit_file", EDIT)).result == "Replaced 1 occurrence in a.txt."
    assert file.read_bytes() == saved(AFTER)
    await use("write_file", {"path": "a.txt", "content": BEFORE})
    assert file.read_bytes() == saved(BEFORE)


async def test_mixed_line_ends_stay_as_they_are(use, root):
    (root / "a.txt").write_bytes(b"one\r\ntwo\nthree\r\nfour\n")
    await use("edit_file", {"path": "a.txt", "old_string": "two\nthree\n", "new_string": "two\n3\n"})
    assert (root / "a.txt").read_bytes() == b"one\r\ntwo\n3\r\nfour\n"


@settings(max_examples=300, deadline=None)
@example("\ra\n", "a", "")
@given(st.text("ab\r\n", max_size=12), st.text("ab\n", min_size=1, max_size=3), st.text("ac\n", max_size=4))
def test_whatever_the_line_ends_an_edit_gives_the_lines_that_a_plain_replacement_would(text, old, new):
    assert plain(replaced(text, old, new)) == plain(text).replace(old, new)


async def test_replace_all_replaces_each_occurrence(use, root):
    (root / "a.txt").write_text("a b a")
    answer = await use("edit_file", {"path": "a.txt", "old_string": "a", "new_string": "", "replace_all": True})
    assert (answer.result, (root / "a.txt").read_text()) == ("Replaced 2 occurrences in a.txt.", " b ")


@pytest.mark.parametrize(
    ("content", "old", "new", "cause"),
    [
        (b"one", "two", "x", "is not in 'a.txt'"),
        (b"one one", "one", "x", "more than once"),
        (b"aaa", "aa", "x", "more than once"),
        (b"one", "one", "one", "are the same"),
        (b"one", "", "x", "old_string"),
        (b"caf\xe9", "caf", "→", "is in cp1252, which has no '→'"),
        (b"\x89PNG\0\0\0\0one\0\1\0\0\0\0", "one", "x", "not text"),
    ],
)
async def test_an_edit_that_cannot_be_made_says_why_and_changes_nothing(use, root, content, old, new, cause):
    (root / "a.txt").write_bytes(content)
    answer = await use("edit_file", {"path": "a.txt", "old_string": old, "new_string": new})
    assert cause in answer.error.message
    assert [file.read_bytes() for file in root.iterdir()] == [content]


async def test_verbatim_converts_a_file_to_utf_8(use, root):
    (root / "a.txt").write_bytes(b"caf\xe9\r\n")
    await use("write_file", {"path": "a.txt", "content": "café →\n", "verbatim": True})
    assert (root / "a.txt").read_bytes() == "café →\n".encode()


def test_after_a_crash_an_edit_is_repeated_only_if_it_certainly_was_not_made(context, root):
    (root / "a.txt").write_text("one")
    assert edit_file.reconciler(context(), "a.txt", "one", "one two", False) is NOT_DONE
    edit_file(context(), "a.txt", "one", "one two")
    assert edit_file.reconciler(context(), "a.txt", "one", "one two", False) is UNKNOWN


def test_after_a_crash_a_write_is_recognised_in_the_files_own_form(context, root):
    (root / "a.txt").write_bytes("one\r\n".encode("utf-16"))
    assert write_file.reconciler(context(), "a.txt", "two\n") is UNKNOWN
    assert write_file(context(), "a.txt", "two\n") == write_file.reconciler(context(), "a.txt", "two\n")
