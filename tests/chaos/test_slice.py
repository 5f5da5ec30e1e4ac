import pytest

from tests.chaos.storm import storm


@pytest.mark.timeout(480)
def test_a_short_storm_breaks_no_invariant(tmp_path):
    assert storm(tmp_path, seed=1, runs=40, faults=5, nodes=1) == []


@pytest.mark.long
@pytest.mark.timeout(600)
def test_a_storm_with_every_kind_of_fault_breaks_no_invariant(tmp_path):
    assert storm(tmp_path, seed=1, runs=170, faults=17, nodes=3) == []
