"""Holds what the tools really executed against what the program says. It imports nothing of the product."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import count, permutations

from tests.simulation.workflows.programs import READ, UNDOABLE, WRITES


@dataclass(eq=False)
class Write:
    run: str
    call: tuple[str, str, str]
    asked_at: int
    succeeded: bool
    known_at: int | None = None
    """When its run learnt that it had succeeded. None if it never did, and then the write is left as it is."""
    undoings: list["Undoing"] = field(default_factory=list)

    @property
    def at(self):
        return self.call[1]


@dataclass
class Undoing:
    run: str
    time: int
    succeeded: bool


class Oracle:
    def __init__(self, reading):
        self.reading, self.clock = reading, count(1)
        self.violations, self.reached = [], Counter()
        self.done, self.writes, self.ends, self.stopped_at = {}, {}, {}, {}
        self.leave = Counter()
        """How often a person has said that each call may run again."""
        self.retries = Counter()
        """How often a person has said that each receipt's compensation may run again."""
        self.asked_about_repeats, self.has_diverged = False, False

    def require(self, holds, complaint):
        if not holds:
            self.violations.append(complaint)

    # What it is told

    def started(self, run):
        self.done[run] = Counter()

    def reviewed(self, run, message):
        self.done[run]["review", message] += 1

    def stopped(self, run):
        self.stopped_at.setdefault(run, next(self.clock))

    def executed(self, run, call, receipt, asked_at, succeeded):
        self.done[run][call] += 1
        self.require(asked_at < self.stopped_at.get(run, asked_at + 1), f"{call} was asked for after the run's stop")
        if call[0] in WRITES:
            self.writes[receipt] = Write(run, call, asked_at, succeeded)

    def recorded(self, receipt):
        if write := self.writes.get(receipt):
            write.known_at = write.known_at or next(self.clock)

    def compensated(self, run, call, receipt, succeeded):
        write = self.writes.get(receipt)
        if not (write and write.call == call and write.succeeded):
            self.violations.append(f"{call} was undone with {receipt}, which it never gave")
            return
        self.require(not any(it.succeeded for it in write.undoings), f"{receipt} was undone twice")
        self.require(len(write.undoings) <= self.retries[receipt], f"the undoing of {receipt} was tried again unasked")
        write.undoings.append(Undoing(run, next(self.clock), succeeded))
        self.reached["undone" if succeeded else "undoing failed"] += 1

    # What it makes of that

    def finished(self):
        original, *forks = self.done
        for run in self.done:
            self.require(run in self.ends, f"{run} never ends")
        if self.violations:
            return
        self._check_order()
        if self.has_diverged:  # A step has adopted a result, or has failed since another run undid what it rests on.
            return
        for run in self.done:
            self._check_end(run)
        self._check_counts(original)
        if forks:
            self._check_lineage()
        if all(it.run == original for write in self.writes.values() for it in write.undoings):
            self._check_sagas(original)
        if not forks and not self.stopped_at and self.reading.whole.least == self.reading.whole.most:
            self.require(not self.asked_about_repeats, "a person was asked about a call that was spelt out")

    def _check_end(self, run):
        status, _ = self.ends[run]
        due = "cancelled" if run in self.stopped_at else "succeeded" if self.reading.whole.succeeds else "failed"
        self.require(status == due, f"{run} has {status}, and should have {due}")
        if any(it.run == run for write in self.writes.values() for it in write.undoings):
            self.reached[f"undone in a run that {status}"] += 1

    def _check_counts(self, run):
        whole, done = self.reading.whole, self.done[run]
        self.require(not (extra := done - whole.most - self._reruns()), f"ran too often: {dict(extra)}")
        if run not in self.stopped_at:
            self.require(not (missing := whole.least - done - self._reruns()), f"did not run: {dict(missing)}")

    def _reruns(self):
        """A fork may add a call or make one in its parent's place, if a person agrees. A run alone may not."""
        return self.leave if len(self.done) > 1 else Counter()

    def _check_lineage(self):
        """A fork makes what its relatives have not, and repeats only what was undone or a person has allowed."""
        whole = self.reading.whole
        standing = Counter(it.call for it in self.writes.values() if not any(each.succeeded for each in it.undoings))
        self.require(not (extra := standing - whole.most - self.leave), f"a fork repeats unasked: {dict(extra)}")
        if self.done.keys() - self.stopped_at.keys():
            missing = whole.least - sum(self.done.values(), Counter())
            self.require(not missing, f"did not run in any fork: {dict(missing)}")
        for at in (at for at, saga in self.reading.sagas.items() if not saga.body.succeeds):
            left = [it.call for it in self._under(at, self._undoable()) if not it.undoings]
            self.require(not left, f"{at} failed in a fork, and is not undone: {left}")

    def _undoable(self):
        return [it for it in self.writes.values() if it.call[0] in UNDOABLE and it.known_at]

    @staticmethod
    def _under(at, writes):
        return [it for it in writes if f"{it.at}/".startswith(f"{at}/")]

    def _check_sagas(self, run):
        """A saga is undone whole or not at all. Only a cut leaves the choice, and its witnesses narrow that."""
        own = [it for it in self._undoable() if it.run == run]
        to_undo, done = set(), self.done[run]
        for at, saga in self.reading.sagas.items():
            inside = self._under(at, own)
            may_stand = saga.body.succeeds and not saga.body.least - done
            may_be_cut = (saga.may_be_cut or run in self.stopped_at) and not done[READ, at, "past"]
            if not may_stand or (may_be_cut and all(it.undoings for it in inside)):
                to_undo.update(inside)
        for receipt, write in ((key, it) for key, it in self.writes.items() if it.run == run):
            self.require(write.undoings or write not in to_undo, f"{receipt} should have been undone")
            self.require(write in to_undo or not write.undoings, f"{receipt} was undone for no cause")
        if len(self.done) == 1:
            tried = [it for it in own if it.undoings]
            undone, told = sum(it.undoings[-1].succeeded for it in tried), self.ends[run][1]
            self.require(told == undone, f"the run says that it undid {told} writes, and it undid {undone}")

    def _check_order(self):
        """Check that the later of two writes in a saga, however deep, is undone first."""
        undone = [it for it in self._undoable() if it.undoings]
        for first, second in permutations(undone, 2):
            is_one_run = len({first.run, second.run, *(it.run for it in first.undoings + second.undoings)}) == 1
            if is_one_run and first.known_at < second.asked_at and self._under(self._saga_of(first), [second]):
                in_order = second.undoings[-1].time < first.undoings[0].time
                self.require(in_order, f"{first.call} was undone before the later {second.call}")
                self.reached["undone in order"] += 1

    def _saga_of(self, write):
        return max((at for at in self.reading.sagas if self._under(at, [write])), key=len, default=write.at)
