"""Random nested definitions keep the gate's rules. The long run is `SEEDS=1-50000 pytest tests/simulation/gate`."""

import ast
from collections import Counter
from pathlib import Path

import pytest

from tests.simulation.gate import core
from tests.simulation.gate.generator import STRATEGIES
from tests.simulation.gate.world import World
from tests.simulation.seeds import chosen_seeds

USUAL_SEEDS = range(1, 701)
SEEDS = chosen_seeds(USUAL_SEEDS[:300])

FEATURES = {
    "definitions": [*STRATEGIES, "steps", "for_each", "loop", "sub-agent", "action", "chosen tool", "chosen team"],
    "lineages": [
        "fork", "fork of a fork", "sibling fork", "fork beside its parent", "outcome taken over", "crash",
        "thread after run.failed", "thread after run.cancelled", "thread after run.succeeded",
        "triggered", "triggered by a fork", "triggered by a triggered run", "repeat of another triggered run",
    ],
    "waits": ["timer.fired", "timer.cancelled", "signal.received", "signal.cancelled"],
    "people": [
        "manual approve", "manual reject", "manual modify", "manual retry", "manual expired", "manual abort",
        "tool_approval modify", "tool_approval expired", "before_task reject", "before_task modify",
        "after_result modify", "after_result retry", "on_failure modify", "granted execution",
    ],
    "rule 1": [
        "approved repeat", "repeat reject", "repeat expired", "declared repeat", "repeat by own retries",
        "idempotent call under its old key", "write_not_repeated", "spelt-out repeat",
    ],
    "rule 2": ["asked with history", "unknown_outcome approve", "unknown_outcome reject", "unknown_outcome retry"],
    "rule 3": ["review_not_passed"],
    "rule 4": ["write of an edited value", "plain review of a draft", "barred by another run"],
}  # fmt: skip


def play(seeds):
    """The violations by seed, and how often each feature was reached."""
    violations, reached = {}, Counter()
    for seed in seeds:
        try:
            world = World(seed).play()
        except Exception as error:
            error.add_note(f"To see it again: SEEDS={seed}")
            raise
        reached.update(world.oracle.reached, crash=world.crashes)
        if world.oracle.violations:
            violations[seed] = world.oracle.violations[0]
    return violations, reached


@pytest.fixture(scope="module")
def played():
    return play(SEEDS)


@pytest.mark.timeout(0)
def test_no_seed_breaks_a_rule(played):
    violations, _ = played
    assert not violations, "To see one again, set SEEDS to its number"


@pytest.mark.long
@pytest.mark.timeout(0)
def test_the_seeds_reach_each_feature_and_each_rule(played):
    _, reached = played if set(USUAL_SEEDS) <= set(SEEDS) else play(USUAL_SEEDS)
    assert [feature for features in FEATURES.values() for feature in features if not reached[feature]] == []


def test_the_generator_knows_every_built_in_strategy():
    assert core.BUILT_IN.keys() - {"for_each"} <= STRATEGIES.keys()


def test_a_seed_gives_the_same_logs_every_time():
    first, again, other = ([run.stored for run in World(seed).play().runs] for seed in (7, 7, 8))
    assert first == again != other


def test_only_the_adapter_imports_the_core():
    def imports_the_core(file):
        imports = (
            node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Import | ast.ImportFrom)
        )
        return any("roundel_core" in ast.unparse(each) for each in imports)

    assert [file.name for file in Path(__file__).parent.rglob("*.py") if imports_the_core(file)] == ["core.py"]
