"""Our own parsers, given what is nearly right: each takes it or says what is wrong, and none raises anything else.

`EXAMPLES=20000` tries more.
"""

import gzip
import io
import os
import re
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from roundel_contracts.problems import Refused
from roundel_core.expressions import conditions, references
from roundel_formats import exports
from roundel_formats.archives import BadArchive, files_of_archive, packed
from roundel_project.validation import validate
from roundel_values.json_values import clean
from tests.simulation.world import World

pytestmark = pytest.mark.timeout(0)
REPOSITORY = Path(__file__).parents[2]
EXAMPLES = int(os.environ.get("EXAMPLES", 40))
fuzzed = settings(
    max_examples=EXAMPLES, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)

MARKS = [
    *(bytes([each]) for each in b"\n\r\t :,-[]{}&*!|>'\"%@#$\\.0\0\xff"),
    *b"--- ... <<: &a *a null true -1 1e999 99999999999999999999 {} [] ${ ${input.0} ${steps.a.output} $not".split(),
    *b"\\ud800 \\u0000 \xef\xbb\xbf \xe2\x80\xa8 name: kind: tools: description: members: when:".split(),
]
FILES = [
    (title, code.encode())
    for page in sorted(REPOSITORY.glob("docs/*.md"))
    for title, code in re.findall(r'^```\w+ title="([^"]+\.(?:md|yaml))"\n(.*?)^```', page.read_text(), re.S | re.M)
]
FOREIGN = b"---\nname: A b\ndescription: Use it: now\nuser: hi\ntools: Read, Bash(git:*)\nmodel: opus\n---\nGo.\n"

words = st.sampled_from(["a", "b", "0", "a.b", "a.0", "a[0]", "", "1e999999999", "sNaN", "-0", "(", "(a+)+$", "٣"])
operators = st.sampled_from(
    [
        "$eq",
        "$ne",
        "$gt",
        "$gte",
        "$lt",
        "$lte",
        "$in",
        "$nin",
        "$exists",
        "$regex",
        "$contains",
        "$and",
        "$or",
        "$not",
        "$x",
    ]
)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | words


def trees(keys, leaves):
    return st.recursive(
        leaves, lambda it: st.lists(it, max_size=3) | st.dictionaries(keys, it, max_size=3), max_leaves=8
    )


@st.composite
def damaged(draw, content):
    """The content with a few words or bytes taken out, put in or replaced."""
    pieces, chance = re.split(rb"(\w+)", content), draw(st.randoms(use_true_random=True))
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(pieces) + 1)
        new = chance.choice([[], [chance.choice(MARKS)], chance.sample(pieces, min(1, len(pieces)))])
        pieces[at : at + chance.choice([0, 1, 1, 1, 2, 30])] = new
    return b"".join(pieces)


@fuzzed
@given(st.data())
def test_a_damaged_file_of_a_project_is_valid_or_has_a_finding_on_a_line(tmp_path_factory, data):
    name, content = data.draw(st.sampled_from([*FILES, (".claude/agents/a.md", FOREIGN)]))
    file = (project := tmp_path_factory.getbasetemp() / "fuzzed") / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data.draw(damaged(content)))
    try:
        assert all(each.line >= 1 and each.message for each in validate(project).errors)
    finally:
        file.unlink()


@fuzzed
@given(st.dictionaries(words | operators, trees(words | operators, scalars), max_size=2), trees(words, scalars))
def test_a_condition_has_a_flaw_or_else_it_or_its_opposite_holds(condition, subject):
    if not list(conditions.flaws_in(condition)):
        assert conditions.holds(condition, subject) is not conditions.holds({"$not": condition}, subject)


pieces = st.sampled_from(
    ["${", "}", "$", "{", "input", "steps.a.output", "item", ".", "a", "[0]", "0", " ", "${input}"]
)
texts = st.lists(pieces, max_size=8).map("".join)


@fuzzed
@given(trees(words, texts), trees(words, scalars | texts))
def test_a_reference_is_filled_in_or_refused_and_what_it_inserts_is_never_read_again(template, input):
    facts = {"input": clean(input), "steps": {"a": {"output": "${input}"}}}
    with suppress(references.BadReference):
        references.fill(template, facts)
        assert all(references.ParsedReference.parse(text) for _, text in references.references_in(template))
    assert references.fill("${input}", facts) == facts["input"]


@cache
def an_export():
    log = min((World(seed).play().log for seed in range(1, 4)), key=len)
    return exports.first_line(log[0].stream, log[0].workspace, log[-1].head, None) + b"".join(map(exports.line, log))


@fuzzed
@given(st.data())
def test_a_damaged_export_is_refused_or_gives_the_very_same_events(data):
    with suppress(Refused):
        assert exports.read(data.draw(damaged(an_export()))).events() == exports.read(an_export()).events()


def archives():
    files, zipped = {"plugin.json": b"{}", "code/main.py": b"pass\n" * 20}, io.BytesIO()
    with zipfile.ZipFile(zipped, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return [zipped.getvalue(), packed(files), gzip.decompress(packed(files)).rstrip(b"\0")]


@fuzzed
@given(st.sampled_from(archives()).flatmap(damaged))
def test_a_damaged_bundle_is_refused_or_stays_in_its_folder(content):
    with suppress(BadArchive):
        assert all(Path("/in", name).resolve().is_relative_to("/in") for name in files_of_archive(content))
