"""The tools' workers, with their claims, and the people who know what those really did. They tell the oracle."""

from itertools import count

from roundel_contracts.base import Failure
from roundel_contracts.policies import Policy
from roundel_contracts.tool_calls import Allowed, Errored, NeedsApproval, OutcomeUnknown, Returned
from tests.simulation.workflows.programs import FAILS, NEEDS_APPROVAL, READ

_UNDOES = ".compensate"
_EXECUTED = {"stage": "execute", "duration_ms": 0}


def _call_of(tool, arguments):
    return tool.removesuffix(_UNDOES), *(arguments.get("arguments", arguments)[key] for key in ("at", "who"))


class Bank:
    def __init__(self, chance, oracle, trouble):
        self.chance, self.oracle, self.trouble = chance, oracle, trouble
        self.numbers, self.claims = count(1), {}
        self.adopts = chance.random() < 0.25
        """Whether people reject a repeat, so that its step goes on with the earlier result."""
        self.results = {}
        """What each idempotency key's last execution gave, or None if that failed."""
        self.undoings = {}
        """The receipt that each run and step has tried to undo."""
        self.never_began = set()
        """The runs and steps whose worker died before it called the tool."""

    def answer(self, call, asked_at, revocation):
        """A request that comes again has the answer that it had."""
        if (claim := (call.run, call.request_seq)) not in self.claims:
            self.claims[claim] = revocation or self._first_answer(call, asked_at)
        return self.claims[claim]

    def _first_answer(self, call, asked_at):
        if call.must_ask or (call.tool == NEEDS_APPROVAL and not call.approval):
            return NeedsApproval(arguments=call.arguments, policy=Policy())
        if call.check_only:
            return Allowed()
        is_undoing, about = call.tool.endswith(_UNDOES), _call_of(call.tool, call.arguments)
        succeeds = self.chance.random() > self.trouble if is_undoing else about[2] != FAILS
        dies = succeeds and call.tool != READ and self.chance.random() < self.trouble / 2
        if dies and self.chance.random() < 0.5:
            self.never_began.add((call.run, call.step))
            return OutcomeUnknown(reason="Its worker died before it began.")
        receipt = f"{' '.join(about)} #{next(self.numbers)}" + " undone" * is_undoing
        self.results[call.key] = receipt if succeeds else None
        if is_undoing:
            self.oracle.compensated(call.run, about, call.arguments["result"], succeeds)
            self.undoings[call.run, call.step] = call.arguments["result"]
        else:
            self.oracle.executed(call.run, about, receipt, asked_at, succeeds)
        if dies:
            return OutcomeUnknown(reason="Its worker died.")
        if succeeds:
            return Returned(result=receipt, stages=(_EXECUTED | {"status": "ok"},))
        return Errored(error=Failure(code="tool_error", message=receipt), stages=(_EXECUTED | {"status": "failed"},))

    def decision_on(self, review):
        """The decision and its value. People keep to the program, and never have anything undone twice."""
        context = review.context
        match review.kind:
            case "manual":
                return review.message.split()[-1], None
            case "on_failure":
                decision = self.chance.choice(["retry", "retry", "approve", "reject"])
                self.oracle.retries[self.undoings.get((review.run, review.step))] += decision == "retry"
                return decision, None
            case "unknown_outcome" if receipt := self.results.get(context["idempotency_key"]):
                return "modify", receipt
            case "unknown_outcome" | "repeat" if context["tool"].endswith(_UNDOES):
                is_safe = review.kind == "unknown_outcome" and (review.run, review.step) in self.never_began
                return "retry" if is_safe else "reject", None
            case "repeat" if self.adopts and context["earlier"]["outcome"] == "completed":
                self.oracle.has_diverged = True
                return "reject", None
            case "unknown_outcome" | "repeat":
                self.oracle.asked_about_repeats |= (
                    review.kind == "repeat" and context["earlier"]["outcome"] != "unknown"
                )
                self.oracle.leave[_call_of(context["tool"], context["arguments"])] += 1
                return "approve" if review.kind == "repeat" else "retry", None
        return "approve", None
