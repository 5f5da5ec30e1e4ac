"""The oracle's own reading of a run's events: its steps, each with the member of the definition that it stands for."""

import re
from dataclasses import dataclass, field
from datetime import datetime

from tests.simulation.gate import shop
from tests.simulation.gate.oracle.definitions import body_of, members_of, strategy_of

AFTER_WORK_KINDS = ("after_result", "on_low_confidence", "on_failure")


@dataclass(eq=False, repr=False)
class Step:
    path: str
    parent: "Step | None"
    kind: str
    """A plugin's action is a `tool` here."""
    name: str
    member: dict
    """The member as its team has it. An item of a `for_each` has that member without the `for_each`."""
    body: dict
    place: object
    """Which of its team's members it is, whatever its key."""
    first_started: int
    started: int = 0
    first_ended: int | None = None
    status: str = "running"
    input: object = None
    given: tuple = ()
    children: list = field(default_factory=list)
    approved: bool = False
    """True if the step is a review member, and this attempt's question was approved."""
    replaced: bool = False
    """True if the step failed, and a person gave it a result at a breakpoint."""
    had_a_result: bool = False
    """A breakpoint has shown this attempt's result."""
    interrupted: bool = False
    wrote: bool = False
    """A write in it was executed, or took another's outcome."""
    tried_to_write: bool = False
    own_retry: bool = False
    """This attempt is one that a tool member's own `retries` began."""
    raised: datetime | None = None
    """When an attempt of this tool member last failed in its tool, unless it was begun afresh since."""

    @property
    def key(self):
        return self.path.rpartition("/")[2]

    @property
    def is_fan(self):
        return "for_each" in self.member

    @property
    def strategy(self):
        return "for_each" if self.is_fan else strategy_of(self.body) if self.kind == "team" else None

    @property
    def line(self):
        """The steps from the run's target down to this one."""
        return [*self.parent.line, self] if self.parent else [self]

    @property
    def chosen(self):
        """Whether a planner chose this step, or a coordinator delegated it."""
        team = self.parent
        if team and team.strategy == "pipeline":
            return self.key.startswith("step-") and "planner" in team.body["roles"]
        return bool(team) and team.strategy == "delegation_chain" and self.key.startswith("task-")


@dataclass(eq=False, repr=False)
class Run:
    id: str
    documents: dict
    started_by: str = ""
    began: int = 0
    parent: "Run | None" = None
    previous: "Run | None" = None
    source: "Run | None" = None
    """The run whose event triggered it."""
    repeat_writes: bool = False
    ending: str | None = None
    steps: dict = field(default_factory=dict)
    reviews: dict = field(default_factory=dict)
    receipts: set = field(default_factory=set)
    """The receipts of the executions whose outcomes the run has: its own, inherited, and taken over."""
    effects: set = field(default_factory=set)
    """The effect ids of the calls that the run requested, or whose requests it inherited."""
    edits: list = field(default_factory=list)

    @property
    def original(self):
        return self.parent.original if self.parent else self

    @property
    def and_parents(self):
        return [self, *self.parent.and_parents] if self.parent else [self]

    @property
    def sources(self):
        """The runs whose events led to this one, the first first, and then itself."""
        return [*self.original.source.sources, self] if self.original.source else [self]

    def is_in_lineage_of(self, run):
        ours, theirs = self.sources, run.sources
        if len(ours) > 1 or len(theirs) > 1:  # Where the two chains part, they must do so by a fork.
            parting = next(((a, b) for a, b in zip(ours, theirs, strict=False) if a is not b), (self, self))
            return len(ours) == len(theirs) and parting[0].original is parting[1].original
        original = run.original
        while original is not self.original:
            original = original.previous
            if original is None or original.ending == "run.succeeded":
                return False
        return True

    def take(self, type, path, data, now, time):
        """Follows one event, of its own or inherited. `now` counts the events taken, and `time` is the event's."""
        step = self.steps.get(path)
        match type:
            case "step.started":
                step = step or self._new_step(path, data, now)
                step.own_retry &= step.status == "retrying"
                step.raised = step.raised if step.own_retry else None
                step.status, step.started, step.input = "running", now, data.get("input")
                step.given = data.get("given", ())
                step.approved = step.replaced = step.had_a_result = step.interrupted = False
            case "step.succeeded" | "step.failed" | "step.skipped" | "step.cancelled":
                step.status, step.first_ended = type[5:], step.first_ended or now
            case "step.interrupted":
                step.interrupted = True
            case "retry.scheduled" if not data.get("members") and not data.get("model"):
                step.status = "retrying"
                step.own_retry = step.kind == "tool" and "retries" in step.member and not data.get("review")
            case "review.requested" | "review.queued":
                self.reviews.setdefault(data["id"], data)
                for each in step.line if data["kind"] == "unknown_outcome" else ():  # In a fork, of its parent's call.
                    each.tried_to_write = True
                step.had_a_result |= data["kind"] == "after_result"
            case "review.decided" if review := self.reviews.get(data["id"]):
                if is_a_members_question(step, review):
                    step.approved = data["decision"] in ("approve", "modify")
                step.replaced |= (review["kind"], data["decision"]) == ("on_failure", "modify")
            case "tool.requested" if data["tool"] in shop.WRITES:
                self.effects.add(data["effect"])
                for each in step.line:
                    each.tried_to_write = True
            case "tool.completed" | "tool.failed" if receipt := receipt_in(data):
                self.receipts.add(receipt)
                step.raised = time if type == "tool.failed" else None
                for each in step.line:
                    each.wrote = True

    def _new_step(self, path, data, now):
        above, _, key = path.rpartition("/")
        parent, kind, place = self.steps.get(above), data["kind"].replace("plugin", "tool"), data.get("member")
        if parent and parent.is_fan:
            member, place = {name: it for name, it in parent.member.items() if name != "for_each"}, "item"
        elif place is not None:
            member = members_of(parent.body)[place]
        else:  # The target, a sub-agent, a judge or a step of a plan.
            member, place = {"tool" if kind == "tool" else "team": data["name"]}, re.sub(r"-try-\d+$", "", key)
        step = self.steps[path] = Step(
            path, parent, kind, data["name"], member, body_of(member, self.documents), place, now
        )
        if parent:
            parent.children.append(step)
        return step


def is_a_members_question(step, review):
    """A `manual` breakpoint has the same kind as a review member's question, and shows an input."""
    return step.kind == "review" and review["kind"] == "manual" and "output" in review["context"]


def receipt_in(outcome):
    """The receipt of the execution that a tool's or a step's outcome tells of."""
    said = outcome["error"]["message"] if "error" in outcome else outcome.get("result", outcome.get("output"))
    found = isinstance(said, str) and re.search(r"receipt-\d+", said)
    return found[0] if found else None
