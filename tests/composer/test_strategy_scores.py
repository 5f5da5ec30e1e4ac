import pytest

from roundel_composer.strategy_scores import OutcomeCounts, advantage, ranked, score_of
from roundel_contracts.recommendations import Signature

HERE = Signature(task_type="security")


def tally(strategy, successes, runs, seconds=10, cost=0.1, **unlike):
    return OutcomeCounts(
        strategy, HERE.model_copy(update=unlike), runs, successes, successes * seconds, successes * cost
    )


def verdict(*tallies):
    return advantage(score_of("other", tallies, HERE), score_of("usual", tallies, HERE))


@pytest.mark.parametrize(
    "tallies",
    [
        [tally("other", 1, 1)],
        [tally("other", 1, 1), tally("usual", 0, 10)],
        [tally("other", 8, 10), tally("usual", 7, 10)],
        [tally("other", 30, 60)],
        [tally("other", 5000, 5000, task_type="testing"), tally("usual", 6, 10)],
        [tally("other", 5, 5, team_size=20, nesting=True), tally("usual", 2, 10)],
        [tally("other", 12, 20, seconds=1), tally("usual", 20, 20)],
    ],
)
def test_luck_noise_and_unlike_runs_do_not_sway_the_choice(tallies):
    assert verdict(*tallies) is None


def test_a_clear_record_does():
    assert verdict(tally("other", 9, 10), tally("usual", 3, 10)) == "succeeds more often"
    assert verdict(tally("other", 20, 20), tally("usual", 1, 1)) == "has a proven record"
    assert "quicker, 2.0 s against 10.0 s" in verdict(tally("other", 9, 9, seconds=2), tally("usual", 9, 9))
    assert "cheaper" in verdict(tally("other", 9, 9, cost=0.01), tally("usual", 9, 9))


def test_many_good_runs_rank_above_one_perfect_one():
    best = ranked([tally("lucky", 1, 1), tally("steady", 17, 20), tally("poor", 0, 9)], HERE)
    assert [each.strategy for each in best[:3]] == ["steady", "lucky", "sequential"]


def test_no_number_of_runs_of_another_kind_outvotes_those_that_apply():
    tallies = [tally("a", 2, 10), tally("a", 9000, 9000, task_type="testing"), tally("b", 8, 10)]
    assert ranked(tallies, HERE)[0].strategy == "b"


def test_figures_come_from_comparable_runs_and_cost_follows_the_size_of_the_team():
    found = score_of("a", [tally("a", 4, 8, team_size=4), tally("a", 99, 99, seconds=0.1, agents=False)], HERE)
    assert (found.seconds, found.cost_usd) == pytest.approx((10, 0.05))
