"""What a program does if nobody stops it, worked out from its tree by the manual's rules."""

from collections import Counter
from dataclasses import dataclass, field

from tests.simulation.workflows.programs import FAILS, READ, WRITES


@dataclass
class Expected:
    """Calls are counted by (tool, at, who), and reviews by ("review", message)."""

    succeeds: bool = True
    least: Counter = field(default_factory=Counter)
    most: Counter = field(default_factory=Counter)
    """More than `least` only where a branch may be cut short."""

    def __add__(self, other):
        return Expected(self.succeeds and other.succeeds, self.least + other.least, self.most + other.most)

    def caught(self):
        return Expected(True, self.least, self.most)


@dataclass
class Saga:
    body: Expected
    may_be_cut: bool


class Reading:
    def __init__(self, program, at):
        self.sagas, self._guarded, self._rejections_named = {}, False, 0
        self.whole = self._read(program, at, cut=False)

    def _once(self, *key, succeeds=True):
        return Expected(succeeds, Counter([key]), Counter([key]))

    def _read(self, node, at, cut):
        parts = node.parts
        match node.kind:
            case "call" if node.name in WRITES and self._guarded:
                return Expected(False)
            case "call":
                return self._once(node.name, at, node.how, succeeds=node.how != FAILS)
            case "raise":
                return Expected(False)
            case "review":
                self._guarded |= node.how == "reject"
                return self._once("review", f"{node.name} {node.how}", succeeds=node.how == "approve")
            case "except Rejected":
                self._rejections_named += 1
                return self._once("review", f"{parts[0].name} reject") + self._read(parts[1], at, cut)
            case "wait" if node.how == "never":
                return self._read(parts[0], at, cut)
            case "wait" | "sleep" | "step":
                return Expected()
            case "except":
                tried = self._read(parts[0], at, cut)
                return tried if tried.succeeds else tried.caught() + self._read(parts[1], at, cut)
            case "finally":
                return self._read(parts[0], at, cut) + self._read(parts[1], at, cut)
            case "timeout":
                return self._timeout(parts[0], at)
            case "loop":
                turns = (f"{at}/{nth}" if node.has_a_saga else at for nth in range(int(node.how)))
                return self._in_order(((parts[0], each) for each in turns), cut)
            case "workflow":  # Its `except Rejected` lets its caller's writes past too, unless it goes on to fail.
                before, body = self._rejections_named, self._read(parts[0], at, cut)
                self._guarded |= self._rejections_named > before and not body.succeeds
                self._rejections_named = before
                return body
            case "block":
                return self._in_order(((part, at) for part in parts), cut)
            case "settle":
                return sum((self._read(part, at, cut) for part in parts), Expected())
            case "gather":
                return self._gather(parts, at, cut)
            case "saga":
                return self._saga(node, f"{at}/{node.name}", cut)
        return self._team(node, f"{at}/{node.name}" if node.how else at, cut)

    def _in_order(self, places, cut):
        total = Expected()
        for node, at in places:
            if not (total := total + self._read(node, at, cut)).succeeds:
                break
        return total

    def _timeout(self, body, at):
        """A timeout's body fails only if a review guards it, and then that races the timeout."""
        inner = self._read(body, at, cut=True)
        if not inner.succeeds:
            raise Undecided
        return Expected(True, Counter(), inner.most)

    def _gather(self, branches, at, cut):
        failing = [not self._read(each, at, cut).succeeds for each in branches]
        total = Expected()
        for branch, fails in zip(branches, failing, strict=True):
            is_left_behind = sum(failing) > fails
            own = self._read(branch, at, cut or is_left_behind)
            total += Expected(own.succeeds, Counter(), own.most) if is_left_behind else own
        return total

    def _saga(self, node, at, cut):
        body = self._read(node.parts[0], at, cut)
        is_witnessed = node.how and body.succeeds
        self.sagas[at] = Saga(body + self._once(READ, at, "end") if is_witnessed else body, cut)
        return self.sagas[at].body + self._once(READ, at, "past") if is_witnessed else body

    def _team(self, node, at, cut):
        body = Expected()
        for member in node.parts:
            if body.succeeds or node.kind == "parallel":
                body += self._read(member, at, cut)
            else:
                self._guarded |= _has_a_review_member(member)
        if node.how:
            self.sagas[at] = Saga(body, cut)
        return body


class Undecided(Exception):
    """Whether the program fails depends on a race."""


def _has_a_review_member(node):
    return node.kind == "review" or (node.kind != "workflow" and any(map(_has_a_review_member, node.parts)))
