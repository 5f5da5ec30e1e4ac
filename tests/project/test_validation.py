import codecs

import pytest

from roundel_project.definitions import read_definitions
from roundel_project.limits import BadSettings
from roundel_project.validation import validate
from roundel_project.yaml_parser import read_yaml

MODELS = "models:\n  default: {provider: scripted, script: [{text: Hi}]}\n"
AGENT = "---\nname: helper\ndescription: Café\ntools: grep, glob\n---\nBe brief.\nBe kind.\n"
TEAM = "name: crew\nstrategy: sequential\nmembers:\n  - agent: helper\n  - review: Déjà vu?\n"


@pytest.fixture
def project(tmp_path):
    def write(files):
        for name, content in {"roundel.yaml": MODELS, **files}.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path

    return write


def errors(folder):
    return [str(finding) for finding in validate(folder).errors]


def test_all_problems_are_reported_at_once_with_file_line_key_and_remedy(project):
    team = """name: crew
strategy: sequental
retrys: 2
members:
  - agent: helpr
  - tool: grep
    args: {patern: x}
    timeout_seconds: soon
  - agent: helper
    input: "${steps.later.output}"
  - id: later
    agnet: helper
"""
    agent = "---\nname: helper\ntools: [grep, wirte_file]\nmodle: default\n---\n"
    assert errors(project({"teams/crew.yaml": team, "agents/helper.md": agent})) == [
        "agents/helper.md:3: tools[1]: There is no tool 'wirte_file'. Did you mean 'write_file'?",
        "agents/helper.md:4: modle: There is no key 'modle'. Did you mean 'model'?",
        "teams/crew.yaml:2: strategy: There is no strategy 'sequental'. Did you mean 'sequential'?",
        "teams/crew.yaml:3: retrys: There is no key 'retrys'. Did you mean 'retries'?",
        "teams/crew.yaml:5: members[0].agent: There is no agent 'helpr'. Did you mean 'helper'?",
        "teams/crew.yaml:7: members[1].args: grep needs the argument 'pattern'. Add it under `args`.",
        "teams/crew.yaml:7: members[1].args.patern: There is no argument of grep called 'patern'. "
        "Did you mean 'pattern'?",
        "teams/crew.yaml:8: members[1].timeout_seconds: Input should be a valid number.",
        "teams/crew.yaml:10: members[2].input: The step 'later' has not finished when this one starts. Run it earlier.",
        "teams/crew.yaml:12: members[3].agnet: There is no key 'agnet'. Did you mean 'agent'?",
    ]


def members(*lines, name="a", strategy="sequential"):
    return f"name: {name}\nstrategy: {strategy}\nmembers:\n" + "".join(f"  - {line}\n" for line in lines)


BOMB = "a: &a [x,x,x,x,x,x,x,x,x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 9)}]\n" for old, new in zip("abcdefghi", "bcdefghij", strict=True)
)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"teams/a.yaml": members("team: b"), "teams/b.yaml": members("team: a", name="b")}, "a → b → a"),
        ({"teams/a.yaml": members("review: x"), "teams/b.yaml": members("review: x")}, "b.yaml:1: name: Another"),
        ({"teams/a.yaml": members("{id: x, review: a}", "{id: x, review: b}")}, ":5: members[1].id: Another member"),
        ({"teams/a.yaml": members("{review: a, tool: glob}")}, "exactly one of"),
        ({"teams/a.yaml": members("review: a", 'review: "${steps.review.output}"', strategy="parallel")}, "finished"),
        ({"teams/a.yaml": members('review: "${HOME}"')}, "or $${ for the characters"),
        ({"teams/a.yaml": members("helper")}, ":4: members[0]: Give keys with values"),
        ({"teams/a.yaml": members("team: helper"), "agents/h.md": AGENT}, "Write `agent: helper`"),
        ({"teams/a.yaml": "name: a b\nstrategy: parallel\nmembers: [review: x]"}, ":1: name: Use 1 to 64"),
        ({"teams/a.yaml": "strategy: parallel\n"}, "members: parallel takes at least 1"),
        ({"teams/a.yaml": "members:\n\t- review: x\n"}, ":2: This line is indented with a tab"),
        ({"teams/a.yaml": "name: a\nname: b\n"}, ":2: The key 'name' is also on line 1"),
        ({"teams/a.yaml": "name: a\n---\nname: b\n"}, ":3: A second document"),
        ({"teams/a.yaml": members("{tool: glob, args: {pattern: ${input}}}")}, ":4: Inside { } or [ ], a reference"),
        ({"agents/a copy.md": "---\n---\n"}, "Add `name:`"),
        ({"teams/a.yaml": ""}, "Give keys with values"),
        ({"teams/a.yaml": BOMB}, "aliases expanded"),
        ({"teams/a.yaml": "a: " + "[" * 5000}, "nested more than 64"),
        ({"teams/a.yaml": bytes(range(256)) * 4}, "Save it as UTF-8"),
        ({"agents/a.md": "---\nname: a\n"}, "front matter never ends"),
        ({"agents/a.md": "---\nname: a\nmodel: when: this\n---\n"}, "a.md:3: This is not YAML"),
        ({"agents/a.md": "---\nmodel: big\n---\n"}, "a.md:2: model: There is no model 'big'"),
        ({"tools/t.py": "import json\nimport no_such_thing\n"}, "tools/t.py:2: This file cannot be imported"),
        ({"tools/t.py": "x = 1\ndef (\n"}, "tools/t.py:2: This file cannot be imported: SyntaxError"),
        ({"roundel.yaml": "permisions: {}"}, "roundel.yaml:1: permisions: There is no key 'permisions'. Did you"),
        (
            {"roundel.yaml": "models:\n  a:\n    provider: scripted\n    scrip: []"},
            ":4: models.a.scrip: There is no key 'scrip'. Did",
        ),
        ({"roundel.yaml": "models:\n  a: {provider: openai-compatible, model: m}"}, "models.a.base_url: The provider"),
        (
            {"roundel.yaml": "permissions:\n  tools: {wirte_file: deny}"},
            ":2: permissions.tools.wirte_file: There is no",
        ),
        (
            {"roundel.yaml": "permissions:\n  repeat_writes: [shell, 'wirte_*']"},
            ":2: permissions.repeat_writes[1]: There is no",
        ),
        (
            {"roundel.yaml": "permissions:\n  rules: [{tool: grep, action: deny, when: {arguments.pth: x}}]"},
            "Did you mean 'arguments.path'?",
        ),
    ],
)
def test_a_mistake_is_named(project, files, expected):
    assert expected in "\n".join(errors(project(files)))


def test_named_teams_nest_three_deep(project):
    files = {f"teams/t{n}.yaml": members(f"team: t{n + 1}", name=f"t{n}") for n in range(4)}
    (error,) = errors(project({**files, "teams/t4.yaml": members("review: x", name="t4")}))
    assert error.startswith("teams/t0.yaml:4: members[0].team: Named teams nest at most 3 deep (ROUNDEL_MAX_NESTING)")


def test_an_operator_lets_them_nest_up_to_16_deep_however_many_ways_lead_down(project, monkeypatch):
    def level(n, *below):
        return {f"teams/t{n}{each}.yaml": members(*below, name=f"t{n}{each}") for each in "abcd"}

    files = level(16, "review: x")
    for n in range(16):
        files |= level(n, *(f"team: t{n + 1}{each}" for each in "abcd"))
    monkeypatch.setenv("ROUNDEL_MAX_NESTING", "16")
    assert errors(project(files)) == []
    monkeypatch.setenv("ROUNDEL_MAX_NESTING", "17")
    with pytest.raises(BadSettings, match=r"ROUNDEL_MAX_NESTING: .* 16"):
        errors(project(files))


def test_a_team_that_fits_on_a_short_way_is_too_deep_on_a_longer_one(project):
    files = {f"teams/t{n}.yaml": members(f"team: t{n + 1}", name=f"t{n}") for n in (1, 2, 3)}
    files |= {"teams/t0.yaml": members("team: t3", "team: t1", name="t0")}
    (error,) = errors(project({**files, "teams/t4.yaml": members("review: x", name="t4")}))
    assert "members[1].team" in error and "t0 → t1 → t2 → t3 → t4" in error


SAVED_AS = {
    "BOM": lambda text: codecs.BOM_UTF8 + text.encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-be"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "blank lines around": lambda text: f"\n\n{text}\n\n".encode(),
    "no last line end": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_files_load_the_same_however_they_were_saved(project, save):
    tool = "from roundel import tool\n@tool\ndef greet():\n    'Olá'\n"
    files = {"Agents/helper.MD": AGENT, "TEAMS/crew.YML": TEAM, "roundel.yaml": MODELS, "tools/greet.py": tool}
    folder = project({name: save(text) for name, text in files.items()})
    assert (errors(folder), "greet" in validate(folder).tools) == ([], True)
    agent, team = read_definitions(folder).documents
    assert (agent["description"], agent["prompt"]) == ("Café", "Be brief.\nBe kind.")
    assert team["members"][1] == {"review": "Déjà vu?"}


def test_words_that_old_yaml_took_for_something_else_stay_text():
    read = read_yaml("on: no\nzip: 007\nat: 12:30\nday: 2030-01-01\nn: [1, 2.5, true, null, '3']").value
    assert read == {"on": "no", "zip": "007", "at": "12:30", "day": "2030-01-01", "n": [1, 2.5, True, None, "3"]}


def test_aliases_and_merges_work():
    assert read_yaml("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}").value["b"] == {"x": 1, "y": 3}


def test_markdown_without_front_matter_and_editors_leavings_are_passed_over(project):
    report = validate(
        project({"agents/README.md": "# Our agents", "agents/._a.md": b"\0\5\26\7", "teams/.#a.yaml": ""})
    )
    assert (report.errors, [warning.file for warning in report.warnings]) == ([], ["agents/README.md"])


def test_tools_may_import_their_neighbours_and_one_broken_file_spares_the_others(project):
    files = {
        "tools/_rates.py": "RATE = 2",
        "tools/first.py": "from roundel import tool\nfrom _rates import RATE\n@tool\ndef double(): return RATE",
        "tools/second.py": "from .first import double",
        "tools/third.py": "raise SystemExit",
    }
    report = validate(project(files))
    assert ("double" in report.tools, [error.file for error in report.errors]) == (True, ["tools/third.py"])


def test_a_file_of_tools_that_hangs_as_it_is_imported_is_reported_and_the_others_load(project):
    folder = project(
        {
            "tools/a_hang.py": "import threading\nthreading.Event().wait(30)\n",
            "tools/fine.py": "from roundel import tool\n@tool\ndef fine(): ...\n",
        }
    )
    report = validate(folder, import_seconds=0.5)
    assert [str(error)[:62] for error in report.errors] == [
        "tools/a_hang.py:2: This file was still being imported after 0."
    ]
    assert "fine" in report.tools
