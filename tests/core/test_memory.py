"""A run that is let go of is freed at once, with no garbage collection."""

import gc

import pytest

from roundel_core.kernel.run import Step
from tests.core.story import given
from tests.support.deployment import team

NAP = {"sleep": 60}


def count_steps():
    return sum(type(each) is Step for each in gc.get_objects())


@pytest.mark.parametrize(
    "definition",
    [
        team(NAP),
        team({"id": "inner", "strategy": "sequential", "members": [NAP]}, NAP | {"id": "b"}, strategy="parallel"),
        team(NAP | {"for_each": [1, 2]}),
    ],
)
def test_a_sleeping_team_is_in_no_cycle(definition):
    gc.disable()
    try:
        before, run = count_steps(), given(definition).run
        assert count_steps() > before
        del run
        assert count_steps() == before
    finally:
        gc.enable()
