import pytest

from tests.chaos.storm import storm


@pytest.mark.timeout(480)
def test_a_minute_of_chaos_with_every_kind_of_fault_breaks_no_invariant(tmp_path):
    assert storm(tmp_path, seed=1, runs=130, faults=13, nodes=3) == []
