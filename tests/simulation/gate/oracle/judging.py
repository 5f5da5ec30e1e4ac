"""Follows a lineage as it happens, and holds each execution, question and outcome against the rules."""

import json
from collections import Counter, defaultdict
from datetime import datetime
from itertools import count
from typing import NamedTuple

from tests.simulation.gate import shop
from tests.simulation.gate.oracle import edits, guards, progress, repeats
from tests.simulation.gate.oracle.repeats import Approval, Refusal, Write, call_of
from tests.simulation.gate.oracle.runs import Run, is_a_members_question, receipt_in

REPEAT, NO_STANDS, GUARD, SEEN = "rule 1", "rule 2", "rule 3", "rule 4"
SPELT_OUT, NEWS = "spelt out", "triggers"


class Violation(NamedTuple):
    rule: str
    what: str


class Oracle:
    def __init__(self, documents, asks):
        self.documents, self.asks = {each["name"]: each for each in documents}, asks
        self.violations, self.reached = [], Counter()
        self._runs, self._writes, self._refusals, self._barred_from = {}, {}, [], {}
        self._votes, self._approvals, self._announced = defaultdict(list), defaultdict(list), set()
        self._clock, self._now, self._time = count(1), 0, None
        self._declined, self._confirmed = set(), set()

    # What the world tells it

    def forking(self, id, *, repeat_writes):
        self._runs[id] = Run(id, self.documents, repeat_writes=repeat_writes)

    def triggering(self, id, source):
        self._runs[id] = Run(id, self.documents, source=self._runs[source])

    def committed(self, id, stored):
        run = self._runs.get(id) or self._runs.setdefault(id, Run(id, self.documents))
        for type, _, payload, path, actor, seq, self._time in stored:
            if not type.startswith(("handoff.", "model.")):
                self._take(run, _of_a_tool(type), path, data := json.loads(payload), self._time)
                self._judge(run, run.steps.get(path), _of_a_tool(type), data, actor, seq)
        for step in run.steps.values():
            if step.status == "running" and step.strategy == "graph":
                for node in progress.kept_waiting(step):
                    self._broken(SPELT_OUT, run, step, f"its node {node} waits for an unrelated one")

    def voted(self, id, person, decision):
        self._votes[id].append((person, decision))

    def needed_approval(self, run, seq):
        self._writes[run, seq].needed_approval = True

    def executed(self, run, seq, arguments, key, receipt, granted_by):
        write = self._writes[run, seq]
        assert write.call == call_of(write.call[0], arguments)
        same = [each for each in self._writes.values() if each.receipt and each.call == write.call]
        write.key, write.receipt = key, receipt
        self._count("execution", "granted execution" if granted_by else None)
        self._count("action" if write.call[0] == shop.ACTION else None)
        if write.approval in (approvals := self._approvals[write.run, write.step.path, write.call]):
            approvals.remove(write.approval)
        if shop.EFFECTS[write.call[0]] == "idempotent" and any(each.key == key for each in same):
            return self._count("idempotent call under its old key")
        for other in same:
            earlier, later = sorted((other, write), key=lambda each: each.sent)
            self._count(_kind_of_pair(earlier, later))
            if repeats.repeats_unasked(earlier, later):
                how = f"it repeats unasked {earlier.step.path} of run {earlier.run.id[-2:]}"
                self._broken(REPEAT, later.run, later.step, f"{later.call} ran, and {how}")
        barred = (
            self._barred(write.run, write.sent) if self.asks.get(write.call[0], {}).get("exclude_requester") else ()
        )
        if granted_by in barred:
            write.objections.append((SEEN, f"the grant is {granted_by}'s, who is barred"))
        for rule, why in write.objections:
            self._broken(rule, write.run, write.step, f"{write.call} ran, though {why}")
        return None

    def finished(self):
        for run in self._runs.values():
            if run.ending is None:
                self._broken(SPELT_OUT, run, None, "it never ends")

    # Events

    def _take(self, run, type, path, data, time):
        self._now = next(self._clock)
        run.take(type, path, data, self._now, time)
        if type == "review.decided" and data["decision"] == "modify" and data["id"] in run.reviews:
            run.edits.append(edits.Edit(run.steps[path], run.reviews[data["id"]], data["value"]))
        for each in data.get("inherited", ()) if type == "run.forked" else ():
            time = datetime.fromisoformat(each["time"])
            self._take(run, _of_a_tool(each["type"]), each.get("step", ""), each["data"], time)

    def _judge(self, run, step, type, data, actor, seq):
        if write := self._writes.get((run.id, data.get("request_seq"))):
            self._answered(write, type, data)
        match type:
            case "run.started":
                run.started_by, run.began = data.get("retriers", [actor])[0], self._now
                run.parent, run.previous = (self._runs.get(data.get(key)) for key in ("forked_from", "previous"))
                self._count(*_kinds_of_run(run, self._runs.values()))
            case "run.succeeded" | "run.failed" | "run.cancelled":
                run.ending = type
            case "step.started":
                self._count(step.strategy, "sub-agent" if step.parent and step.parent.kind == "agent" else None)
                self._count("loop" if "-visit-" in step.key else None, f"chosen {step.kind}" if step.chosen else None)
                if step.first_started == step.started and progress.undoes_for_nothing(step):
                    self._broken(SPELT_OUT, run, step, "it undoes what has not failed")
            case "step.succeeded" | "step.failed":
                if type == "step.succeeded" and progress.left_out(step):
                    self._broken(SPELT_OUT, run, step, "it succeeded without running all its members")
                if step.kind == "tool":
                    self._held_back(run, step, data)
                    self._announce(run, step, type, data)
            case "timer.fired" | "timer.cancelled" | "signal.received" | "signal.cancelled":
                self._count(type)
            case "tool.requested" if data["tool"] in shop.WRITES:
                self._requested(run, step, data, seq)
            case "tool.completed" | "tool.failed" if data["tool"] in shop.WRITES:
                self._outcome(run, step, type, data, write)
            case "review.requested" | "review.queued" if data["id"] not in self._barred_from:
                self._asked(run, step, data, write)
            case "review.decided" if data["id"] in run.reviews:
                self._decided(run, step, run.reviews[data["id"]], data)

    def _requested(self, run, step, data, seq):
        call = call_of(data["tool"], data["arguments"])
        write = Write(run, step, data["effect"], call, self._now, self._time, may_run=not data.get("check_only"))
        write.plain = shop.is_plain(data["arguments"])
        write.asked_as = edits.as_first_asked(step, call, run.edits)
        write.approval = max(self._approvals[run, step.path, call], default=None)
        write.retried_after, write.held = step.raised if step.own_retry else None, frozenset(run.receipts)
        write.refusals = [each for each in self._refusals_of(run) if each.call == call and each.stands]
        write.doubts = list(repeats.ignored_doubts(write, self._writes_of(run)))
        if write.may_run:
            write.objections = list(self._objections(write, data["arguments"]))
        self._writes[run.id, seq] = write

    def _objections(self, write, arguments):
        run, step = write.run, write.step
        if (writer := repeats.took_over_from(step)) and not repeats.is_declared(step, write.call[0]):
            yield REPEAT, f"it took over from {writer.path}, which had written"
        if write.refusals and not write.approval:
            yield NO_STANDS, "a person had refused the same call"
        for why in write.doubts:
            yield NO_STANDS, why
        for review in guards.unpassed_before(step, self.documents):
            if review.sure:
                yield GUARD, f"the review {review.where} was not passed"
        for why in edits.dropped_edits(step, write.effect, arguments, run.edits):
            yield SEEN, why
        if any(each.value == write.call[1] and is_a_members_question(*each[:2]) for each in run.edits):
            self._count("write of an edited value")

    def _answered(self, write, type, data):
        write.answered = write.answered or self._now
        if write.receipt and "unknown_outcome" in (data.get("kind"), data.get("error", {}).get("code")):
            write.unknown |= "kind" in data or not write.was_unknown  # A person may have settled it in a fork since.
            write.was_unknown = True

    def _asked(self, run, step, review, request):
        kind, context = review["kind"], review["context"]
        barred = self._barred(run, self._now)
        self._barred_from[review["id"]] = barred
        self._count(f"asked {kind}", "asked with history" if kind == "tool_approval" and "earlier" in context else None)
        if review["policy"]["exclude_requester"]:
            self._count("barred by another run" if len(barred) > 1 else None)
            if free := barred - {review["requested_by"], *review.get("barred", ())}:
                self._broken(SEEN, run, step, f"its review does not bar {sorted(free)}")
        if is_a_members_question(step, review) and edits.must_offer_an_edit(step):
            self._count("plain review of a draft")
            if "modify" not in review["options"]:
                self._broken(SEEN, run, step, "it does not offer `modify` in the plain case")
        if "tool" in context and not self._has_cause(run, step, review, request):
            self._broken(SPELT_OUT, run, step, f"a person is asked ({kind}) about {_call_in(review)} with no cause")
        if "retry" in review["options"] and "tool" not in context:
            sent_back = run.steps[step.given[-1]] if is_a_members_question(step, review) else step
            if sent_back.wrote and not context.get("writes"):
                self._broken(REPEAT, run, step, "its reviewer may send work back, and is not told of its writes")
        if kind == "tool_approval" and "earlier" not in context:
            if request.refusals:
                self._broken(NO_STANDS, run, step, "its reviewer is not told that a person had refused the same call")
            for why in request.doubts:
                self._broken(NO_STANDS, run, step, f"its reviewer is not told that {why}")
        if kind == "repeat":
            other = self._runs[context["earlier"]["run"]] if context.get("earlier") else run
            self._count("repeat of another triggered run" if other.source and other is not run.original else None)
            demands = self.asks.get(context["tool"], {})
            if not context.get("earlier"):
                self._broken(REPEAT, run, step, "its repeat review does not show the earlier call")
            if any(review["policy"][key] != demands[key] for key in demands.keys() & {"quorum", "exclude_requester"}):
                self._broken(REPEAT, run, step, "its repeat review does not fall under the call's policy")

    def _has_cause(self, run, step, review, request):
        call, writes = _call_in(review), self._writes_of(run)
        if review["kind"] == "repeat":
            return repeats.may_be_a_repeat(request, writes)
        if review["kind"] == "unknown_outcome":
            return bool(request and request.unknown) or any(call in each.asked_as for each in self._of_others(run))
        if (request and request.needed_approval) or any(each.call == call for each in self._refusals_of(run)):
            return True
        unknown = (each for each in writes if each.was_unknown or each.is_in_doubt_for(run, request.sent))
        return repeats.by_a_model(step) and any(each.call[0] == call[0] for each in unknown)

    def _decided(self, run, step, review, verdict):
        kind, decision, barred = review["kind"], verdict["decision"], self._barred_from[review["id"]]
        self._count(f"{kind} {'expired' if verdict['expired'] else decision}")
        voters = {person for person, said in self._votes[review["id"]] if said not in ("reject", "abort")}
        by_a_person = decision not in ("reject", "abort") and bool(voters) and not verdict["expired"]
        counted = {vote["principal"] for vote in verdict["votes"]}
        if by_a_person and review["policy"]["exclude_requester"] and counted & barred:
            self._broken(SEEN, run, step, f"the vote of {sorted(counted & barred)} counted, who is barred")
        at_a_breakpoint = step.kind == "tool" and "input" in review["context"]
        if "tool" not in review["context"] and not at_a_breakpoint:
            return
        tool = review["context"].get("tool") or step.name
        call = call_of(tool, review["context"]["input"]) if at_a_breakpoint else _call_in(review)
        if kind == "unknown_outcome":
            self._settle_unknown(run, step, review, call, decision, by_a_person)
            if decision in ("reject", "abort"):  # A cause to ask about it again.
                self._refusals.append(Refusal(run, call, stands=False))
        elif by_a_person and not at_a_breakpoint:
            call = call_of(tool, verdict["value"]) if decision == "modify" else call
            self._approvals[run, step.path, call].append(Approval(of_a_repeat=kind == "repeat"))
            for each in self._refusals:
                each.stands &= each.call != call
        elif decision in ("reject", "abort"):
            self._refusals.append(Refusal(run, call, kind != "repeat"))
            if (kind, decision) == ("repeat", "reject"):
                self._declined.add((run, step.path))

    def _settle_unknown(self, run, step, review, call, decision, by_a_person):
        if not by_a_person:
            return
        if decision == "retry":
            self._approvals[run, step.path, call].append(Approval(of_a_repeat=True))
        else:
            self._confirmed.add(review["effect"])
        for each in (it for it in self._of_others(run) if (it.step.path, it.call) == (step.path, call)):
            run.receipts.add(each.receipt)
            each.settled_in.add(run)
        for each in self._writes_of(run):
            each.unknown &= each.call != call or (each.run is run and each.effect != review["effect"])

    def _outcome(self, run, step, type, data, request):
        self._held_back(run, step, data)
        self._announce(run, step, type, data)
        if data.get("adopted"):
            self._count("outcome taken over")
            theirs = any(each.call[0] == data["tool"] for each in self._of_others(run))
            if not (theirs or (run, step.path) in self._declined or repeats.may_have_taken_over(step)):
                self._broken(SPELT_OUT, run, step, "it takes another call's outcome with no cause")
        elif type == "tool.completed" and not (request and request.receipt) and data["effect"] not in self._confirmed:
            self._broken(NEWS, run, step, "a call that did not run has a result that is not marked as adopted")

    def _held_back(self, run, step, outcome):
        """A write may fail at the gate only for a cause."""
        code = outcome.get("error", {}).get("code")
        if code == "review_not_passed":
            self._count(code)
            if not any(guards.unpassed_before(step, self.documents)):
                self._broken(SPELT_OUT, run, step, "it fails as review_not_passed with no cause")
        elif code == "write_not_repeated":
            self._count(code)
            if not repeats.may_have_taken_over(step):
                self._broken(SPELT_OUT, run, step, "it fails as write_not_repeated with no cause")

    def _announce(self, run, step, type, outcome):
        """A trigger on this type of event takes each one as news, unless it is adopted."""
        if (receipt := receipt_in(outcome)) and not outcome.get("adopted"):
            if (type, receipt) in self._announced:
                self._broken(NEWS, run, step, f"one execution gives a second {type} that is not marked as adopted")
            self._announced.add((type, receipt))

    # The lineage

    def _writes_of(self, run):
        return [each for each in self._writes.values() if each.run.is_in_lineage_of(run)]

    def _of_others(self, run):
        """The writes that other runs have made, or that may have run for all that this run could know."""
        others = (each for each in self._writes_of(run) if each.run is not run)
        return [
            each
            for each in others
            if each.receipt or (each.may_run and (each.answered or self._now) > run.original.began)
        ]

    def _refusals_of(self, run):
        return [each for each in self._refusals if each.run.is_in_lineage_of(run)]

    def _barred(self, run, when):
        return {each.started_by for each in self._runs.values() if each.began <= when and each.is_in_lineage_of(run)}

    def _broken(self, rule, run, step, what):
        self.violations.append(Violation(rule, f"run {run.id[-2:]}, {step.path if step else 'as a whole'}: {what}"))

    def _count(self, *features):
        self.reached.update(filter(None, features))


def _of_a_tool(type):
    """A plugin's action is a call like any other."""
    return type.replace("plugin.", "tool.")


def _call_in(review):
    context = review["context"]
    return call_of(context["tool"], context.get("defaults", {}) | context["arguments"])


def _kind_of_pair(earlier, later):
    if later.approval and later.approval.of_a_repeat:
        return "approved repeat"
    if later.retried_after:
        return "repeat by own retries"
    if repeats.is_declared(later.step, later.call[0]) or later.run.repeat_writes:
        return "declared repeat"
    return "spelt-out repeat" if earlier.run is later.run else None


def _kinds_of_run(run, runs):
    if run.source:
        yield "triggered by a triggered run" if run.source.original.source else "triggered"
        yield "triggered by a fork" if run.source.parent else None
    if run.previous:
        yield f"thread after {run.previous.ending}"
    if run.parent:
        yield "fork of a fork" if run.parent.parent else "fork"
        yield "fork beside its parent" if run.parent.ending is None else None
        yield "sibling fork" if any(each is not run and each.parent is run.parent for each in runs) else None
