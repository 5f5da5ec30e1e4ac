"""The dealing of a model's slots and rates between processes, with the record and the clock in hand."""

import random
from collections import Counter, defaultdict

import pytest

from roundel_contracts.models import ModelConfig
from roundel_service.model_shares import Charge, Demand, Shares, allocate

LEASE = 10


class Processes:
    def __init__(self, **limits):
        self.config, self.shares, self.now = ModelConfig(provider="any", **limits), Shares(), 1000.0
        self.running, self.waiting = Counter(), defaultdict(lambda: defaultdict(list))
        self.begun = []

    def want(self, holder, workspace, *tokens):
        self.waiting[holder][workspace] += tokens

    def settle(self, holder, *corrections):
        """The workspaces of the calls that begin."""
        waiting = {name: (len(calls), iter(calls)) for name, calls in self.waiting[holder].items() if calls}
        demand = Demand(holder, self.running[holder], waiting, corrections)
        self.grant = allocate(Shares.from_bytes(self.shares.to_bytes()), demand, self.config, self.now, LEASE)
        self.shares, begun = self.grant.shares, list(Counter(self.grant.calls).elements())
        self.running[holder] += len(begun)
        self.begun += [(self.now, self.waiting[holder][workspace].pop(0)) for workspace in begun]
        return begun


def test_a_process_keeps_spare_slots_only_until_another_waits():
    both = Processes(concurrency=4)
    both.want("a", "w", 0)
    assert (both.settle("a"), both.shares.holders["a"].slots, both.grant.keeps_slots) == (["w"], 4, True)
    both.want("b", "w", 0, 0, 0, 0)
    assert (both.settle("b"), both.settle("a"), both.grant.keeps_slots, both.settle("b")) == ([], [], False, ["w"] * 3)


def test_the_next_free_slot_is_left_for_a_quiet_workspace_in_another_process():
    both = Processes(concurrency=2)
    both.want("a", "noisy", *[0] * 400)
    both.want("b", "noisy", *[0] * 400)
    both.want("b", "quiet", 0)
    assert (both.settle("a"), both.settle("b")) == (["noisy"] * 2, [])
    both.running["a"] -= 1
    assert (both.settle("a"), both.settle("b")) == ([], ["quiet"])
    both.running["b"] -= 1
    assert (both.settle("b"), both.running) == (["noisy"], {"a": 1, "b": 1})


def test_a_dead_processs_slots_and_its_place_in_line_lapse():
    both = Processes(concurrency=2)
    both.want("a", "w", 0, 0, 0)
    both.want("b", "w", 0, 0)
    assert (both.settle("a"), both.settle("b")) == (["w"] * 2, [])
    both.now += LEASE
    assert both.settle("b") == ["w"] * 2


def test_a_lower_limit_takes_back_each_slot_that_comes_free():
    one = Processes(concurrency=3)
    one.want("a", "w", *[0] * 5)
    one.settle("a")
    one.config = ModelConfig(provider="any", concurrency=1)
    assert (one.settle("a"), one.grant.keeps_slots) == ([], False)


def test_tokens_that_were_not_used_go_to_the_next_call_and_small_ones_do_not_pass_a_large_one():
    one = Processes(tokens_per_minute=100)
    one.want("a", "w", 60, 60, 1)
    assert (one.settle("a"), one.settle("a")) == (["w"], [])
    assert one.settle("a", Charge(1000, 0, -25)) == ["w"] * 2


@pytest.mark.parametrize("seed", range(6))
def test_in_any_order_of_turns_no_limit_is_passed_and_every_call_is_made(seed):
    chance, concurrency = random.Random(seed), (None, 1, 5)[seed % 3]
    three = Processes(concurrency=concurrency, requests_per_minute=30, tokens_per_minute=(None, 1200)[seed % 2])
    for step in range(20_000):
        holder, three.now = chance.choice("abc"), three.now + chance.random() / 2
        if step < 150:
            three.want(holder, chance.choice("xyz"), chance.randint(1, 100))
        elif len(three.begun) == 150:
            break
        three.running[holder] -= chance.randint(0, three.running[holder])
        three.settle(holder)
        assert three.running.total() <= (concurrency or 30)
    assert len(three.begun) == 150
    minutes = [[tokens for at, tokens in three.begun if start <= at < start + 60] for start, _ in three.begun]
    assert max(map(len, minutes)) <= 30 and max(map(sum, minutes)) <= (three.config.tokens_per_minute or 3000)
