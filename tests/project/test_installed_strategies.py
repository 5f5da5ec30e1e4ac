"""Strategies are found by entry point, and in a project's files."""

from roundel_core.effects import activation
from roundel_project.strategies import load_strategies
from tests.core.story import given, team

PACKAGE = """
from roundel.strategies import Result, strategy

@strategy
def own(team, task):
    return Result(f"{len(team.members)} member heard {task.input}")

def unmarked(team, task): ...
"""


def test_an_installed_strategy_is_known_and_runs_and_an_unmarked_one_is_reported(tmp_path, monkeypatch):
    (tmp_path / "theirs.py").write_text(PACKAGE)
    (about := tmp_path / "theirs-1.0.dist-info").mkdir()
    (about / "METADATA").write_text("Name: theirs\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text("[roundel.strategies]\nown = theirs:own\nbad = theirs:unmarked\n")
    monkeypatch.syspath_prepend(tmp_path)
    strategies, story = load_strategies(tmp_path), given(team({"tool": "look"}, strategy="own"), input="this")
    move = strategies.evaluate("own", 1, activation.work_for(story.run, story.run.root, story.around)[2])
    assert (move.result.output, "own" in strategies.known) == ("1 member heard this", True)
    assert ["theirs:unmarked is no strategy" in str(each) for each in strategies.findings] == [True]


def test_a_strategy_never_gets_a_tools_module_in_place_of_its_neighbour(tmp_path):
    for folder in ("tools", "strategies"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "_rates.py").write_text(f"OF = {folder!r}")
    (tmp_path / "strategies/mine.py").write_text(f"from _rates import OF\n{PACKAGE}")
    strategies = load_strategies(tmp_path)
    assert (strategies.own, [(each.file, each.line) for each in strategies.findings]) == (
        {},
        [("strategies/mine.py", 1)],
    )
    (tmp_path / "strategies/mine.py").write_text(f"from ._rates import OF\nassert OF == 'strategies'\n{PACKAGE}")
    assert list(load_strategies(tmp_path).own) == ["own"]
