"""Random programs, as trees. `sources.py` spells one out for the product, and `expectations.py` for the oracle.

What becomes of a call, a review or a wait is part of the program, so only the order of things is left to chance.
Each call is given the path of the sagas around it as `at`. That is how the oracle knows which saga a write is of.
"""

from dataclasses import dataclass, replace
from itertools import count

UNDOABLE = ("pay", "post")
WRITES = (*UNDOABLE, "note")
NEEDS_APPROVAL = "post"
READ = "look"
FAILS = "bad"
"""A call for this person fails."""
DEFINITIONS = ("workflow", "sequential", "parallel")
MOST_DEPTH = 4


@dataclass(frozen=True)
class Node:
    kind: str
    name: str = ""
    """A call's tool, or else something that no other node has."""
    how: str = ""
    """Whom a call is for, what a reviewer says, whether a signal comes, and what witnesses a saga has."""
    parts: tuple["Node", ...] = ()

    def walk(self):
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def has_a_saga(self):
        return any(each.kind == "saga" or each.how == "compensate" for each in self.walk())


@dataclass(frozen=True)
class Place:
    """What may stand somewhere, so that the program's end does not depend on a race."""

    depth: int = 0
    concurrent: bool = False
    """No review may be left unpassed here, since it would guard the other branches or not, by their timing."""
    may_be_dropped: bool = False
    """No review may stand here, since one that the code cancels guards all that follows."""
    may_fail: bool = True
    may_reject: bool = True
    """False inside a definition that runs concurrently, whose `except Rejected` guards its caller if it then fails."""


class Generator:
    def __init__(self, chance):
        self.chance, self.numbers = chance, count(1)
        self.failures, self.size = chance.choice([0, 0.06, 0.15]), chance.choice([8, 14, 22])

    def program(self):
        if self.chance.random() < 0.25:
            return self.team(Place())
        body = self.saga(Place()) if self.chance.random() < 0.4 else self.block(Place())
        return Node("workflow", self.name("flow"), parts=(body,))

    def name(self, prefix):
        return f"{prefix}{next(self.numbers)}"

    def fails(self, place):
        return place.may_fail and self.chance.random() < self.failures

    def block(self, place):
        return Node("block", parts=self.several(self.statement, place, [3, 4] if place.depth < 2 else [1, 1, 2, 3]))

    def several(self, make, place, sizes):
        return tuple(make(replace(place, depth=place.depth + 1)) for _ in range(self.chance.choice(sizes)))

    def pick(self, place, leaves, branches):
        self.size -= 1
        weights = leaves | (branches if place.depth < MOST_DEPTH and self.size > 0 else {})
        return self.chance.choices(list(weights), list(weights.values()))[0](place)

    def statement(self, place):
        if self.fails(place) and self.chance.random() < 0.5:
            return Node("raise")
        leaves = {self.call: 9, self.sleep: 1, self.step: 1, self.review: 1.5 * (not place.may_be_dropped)}
        branches = {self.saga: 3, self.gather: 2.5, self.loop: 1.5, self.handler: 2.5, self.wait: 1, self.timeout: 1}
        return self.pick(place, leaves, branches | {self.workflow: 1, self.team: 1})

    def member(self, place):
        leaves = {self.call: 7, self.sleep: 1, self.plain_review: 1 * (not place.concurrent)}
        return self.pick(place, leaves, {self.team: 2, self.workflow: 1})

    def call(self, place):
        tool = self.chance.choice(["pay", "pay", "pay", "pay", "post", "note", READ])
        return Node("call", tool, FAILS if self.fails(place) else self.chance.choice(["ann", "ann", "ann", "bob"]))

    def sleep(self, place):
        return Node("sleep", how=self.chance.choice(["5", "25"]))

    def step(self, place):
        return Node("step")

    def plain_review(self, place):
        rejects = not place.concurrent and self.chance.random() < 3 * self.failures
        return Node("review", self.name("r"), "reject" if rejects else "approve")

    def review(self, place):
        if place.may_reject and self.chance.random() < 0.3:
            return Node("except Rejected", parts=(Node("review", self.name("r"), "reject"), self.call(place)))
        return self.plain_review(place)

    def wait(self, place):
        """Make a wait, whose part runs on a timeout. A wait that races its timeout has no part."""
        how = self.chance.choice(["comes", "never", "races"])
        return Node("wait", self.name("w"), how, () if how == "races" else (self.call(place),))

    def saga(self, place):
        body = self.block(place)
        if self.fails(place) or self.fails(place):
            body = replace(body, parts=(*body.parts, Node("raise")))
        return Node("saga", self.name("s"), self.chance.choice(["witnessed", ""]), (body,))

    def gather(self, place):
        """A `gather` raises at the first failure, and leaves the other branches running. A `settle` waits for all."""
        kind = self.chance.choice(["gather", "settle"])
        place = replace(place, concurrent=True, may_be_dropped=place.may_be_dropped or kind == "gather")
        return Node(kind, self.name("g"), parts=self.several(self.block, place, [2, 2, 3]))

    def timeout(self, place):
        return Node(
            "timeout", parts=(self.block(replace(place, concurrent=True, may_be_dropped=True, may_fail=False)),)
        )

    def loop(self, place):
        return Node("loop", self.name("i"), self.chance.choice(["2", "2", "3"]), (self.block(place),))

    def handler(self, place):
        return Node(self.chance.choice(["except", "finally"]), parts=(self.block(place), self.call(place)))

    def workflow(self, place):
        place = replace(place, may_reject=not place.concurrent)
        return Node("workflow", self.name("flow"), parts=(self.block(place),))

    def team(self, place):
        kind = self.chance.choice(["sequential", "sequential", "parallel"])
        place = replace(place, concurrent=place.concurrent or kind == "parallel")
        members = self.several(self.member, place, [2, 3, 4])
        return Node(kind, self.name("t"), self.chance.choice(["compensate", "compensate", ""]), members)
