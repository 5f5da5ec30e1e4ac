"""What a step costs, counted from outside while one run goes at a time. `make bench ONLY=peers` prints the same counts.

A change that adds a message, a statement or an event to each step fails here. One that saves some lowers the table.
"""

import time

import pytest

from bench.costs import COUNTS, meter
from bench.on_roundel import WORKLOADS, roundel, run_many
from roundel_stack import Stack

STEPS, TURNS = 21, 10
MOST_A_STEP = {
    # NATS messages, Postgres statements, commits, events, and bytes of events
    "agent": (7.3, 1.1, 1.1, 2.2, 1370),
    "workflow": (18.1, 1.2, 1.2, 6.4, 3170),
    "write": (7.3, 2.05, 2.05, 2.2, 1360),
}
BY_THE_CLOCK = (20, 80, 40, 0, 0)
"""The same for each second that a run takes: leases, timers and indexes are seen to meanwhile."""


@pytest.fixture(scope="module")
def metered(tmp_path_factory):
    with (
        Stack(tmp_path_factory.mktemp("postgres"), nats=False) as stack,
        meter(stack.postgres) as counting,
        roundel(stack.postgres, TURNS, nats_url=counting.nats.url) as deployment,
    ):
        yield deployment, counting


def count_a_run(deployment, counting, workload):
    """Return a run's counts and seconds. Only statements that come with every turn count, and no rarer chore's."""
    began, statements, before = time.monotonic(), counting.statements(deployment), counting.counts(deployment)
    run_many(deployment, *WORKLOADS[workload], 1, runs=1)
    counts, statements = counting.counts(deployment) - before, counting.statements(deployment) - statements
    counts["statements"] = sum(calls for calls in statements.values() if calls >= TURNS)
    return counts, time.monotonic() - began


@pytest.mark.parametrize("workload", WORKLOADS)
def test_a_step_costs_no_more_than_the_table_says(metered, workload):
    """The least of several runs counts, since a run that is held up has its requests sent again."""
    runs = [count_a_run(*metered, workload) for _ in range(5)]
    a_step = {name: round(min(counts[name] for counts, _ in runs) / STEPS, 2) for name in COUNTS}
    for name, most, a_second in zip(COUNTS, MOST_A_STEP[workload], BY_THE_CLOCK, strict=True):
        within = [counts[name] <= most * STEPS + a_second * seconds for counts, seconds in runs]
        assert any(within), f"A step takes more than {most} {name}: {a_step}"
        assert a_step[name] > most / 2, f"A step takes far fewer than {most} {name}. Lower the table: {a_step}"
