"""The gate's rules hold when the runs of a lineage that ended badly are retried, and their retries too."""

import pytest

from roundel_contracts.problems import Refused
from tests.simulation.gate.actors import REQUESTERS
from tests.simulation.gate.world import World
from tests.simulation.seeds import chosen_seeds

SEEDS = chosen_seeds(range(1, 41))


class Retrying(World):
    def __init__(self, seed):
        super().__init__(seed)
        self.sequels, self.retried = [*self.sequels[:1], *["retry"] * 3], []

    def sequel(self):
        if self.sequels[0] != "retry":
            super().sequel()
            return
        failed = [run for run in self.runs if run.ending in ("run.failed", "run.cancelled") and run not in self.retried]
        if failed:
            self.retry(failed[-1])
        if failed or all(run.ending for run in self.runs):
            del self.sequels[0]

    def retry(self, parent):
        self.retried.append(parent)
        try:
            beginning = parent.retry(self.chance.choice(REQUESTERS))
        except Refused as refused:
            assert refused.code == "write_compensated"
            return
        retry = self.new_run(parent.original, parent.failed_before)
        self.oracle.forking(retry.id, repeat_writes=False)
        self.submit(retry, beginning)


@pytest.mark.timeout(0)
def test_no_retry_breaks_a_rule():
    violations, retries = {}, 0
    for seed in SEEDS:
        world = Retrying(seed).play()
        retries += len(world.retried)
        if world.oracle.violations:
            violations[seed] = world.oracle.violations[0]
    assert violations == {}
    assert retries > len(SEEDS) / 2
