"""researcher → planner → executor → reviewer → release. The reviewer judges the plan, and then the work."""

from dataclasses import replace

from roundel_contracts.access import AGENT, RUNTIME
from roundel_contracts.base import Failure, Json
from roundel_contracts.conversation import ToolSpec
from roundel_contracts.definitions import Member
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.ids import derived_id
from roundel_contracts.reviews import Vote
from roundel_contracts.values import as_text, digest
from roundel_core.strategies.keyed import Team
from roundel_core.strategies.marking import built_in
from roundel_core.strategies.plans import BadPlan, Finding, callable_tools, callable_workflows, read_finding, read_plan
from roundel_core.strategies.work import Result, Seat, Task

_VERDICT = (
    'Answer only with {"decision": "approve", "reject" or "retry", "reason": TEXT, "notes": WHAT TO CHANGE, '
    '"confidence": 0 to 1, "redo": [INDEXES OF STEPS]}. A step that changed something is redone only if you name it.'
)
_NEVER_AGAIN = ("rejected", "review_expired", "denied", "unknown_outcome", "unreviewed", "budget_exceeded")
"""A person or the operator has said no, or it may have happened. No reviewer can have that run again."""


@built_in(most=0, takes=("roles", "max_retries", "tools", "workflows"))
def pipeline(team: Team, task: Task) -> Result:
    """A plan is made and reviewed, carried out and reviewed, and done again where it fell short."""
    line = _Line(team)
    try:
        if researcher := team.role("researcher"):
            asked = task.ungated().briefed(researches=True)
            task = task.given(line.must(team.run(researcher, asked, reason="it researches")))
        line.make_a_plan(task)
        line.carry_it_out(task)
        output = line.results[len(line.plan)].output
        if release := team.role("release"):
            approved = task.given(*line.results.values()).ungated()
            output = line.must(team.run(release, approved, reason="the work was approved")).output
    except _Stopped as stopped:
        return Result(line.report("failed", None), stopped.failure)
    return Result(line.report("retried_ok" if line.retries else "ok", output))


class _Stopped(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class _Line:
    def __init__(self, team: Team) -> None:
        self._team = team
        self._tries = 1 + (2 if team.settings.max_retries is None else team.settings.max_retries)
        self.plan: list[dict[str, Json]] = []
        self.results: dict[int, Result] = {}
        self.plans: list[Json] = []
        self.reviews: list[dict[str, Json]] = []
        self.retries: list[Json] = []

    def make_a_plan(self, task: Task) -> None:
        planner, asking = self._team.role("planner"), task
        for version in range(1, self._tries + 1):
            if planner:
                briefed = asking.told(self._how_to_plan()).ungated()
                draft = self.must(self._team.run(planner, briefed, key=_key(planner.id, version), reason="it plans"))
            else:
                draft = Result(
                    task.input if isinstance(task.input, dict) and "steps" in task.input else [{"task": task.input}]
                )
            finding = self._judge_plan(task, draft, version)
            if finding.decision == "approve":
                return
            if finding.decision == "reject" or planner is None or version == self._tries:
                raise _Stopped(Failure(code="plan_rejected", message=f"The plan was not approved. {finding.reason}"))
            if draft.wrote and self.reviews[-1]["by"] is None:
                why = "The planner may have changed something, and nobody asked for another plan."
                raise _Stopped(Failure(code="plan_rejected", message=f"{why} {finding.reason}"))
            asking = self._again(task, finding, version, "plan", [draft]).given(draft)

    def carry_it_out(self, task: Task) -> None:
        due = [step["index"] for step in self.plan]
        for attempt in range(1, self._tries + 1):
            for index in due:
                self.results[index] = self._do(self.plan[index - 1], task, attempt)
                if self.results[index].skipped or self.results[index].refused:
                    self.must(self.results[index])
                if not self.results[index].success:
                    break
            short = [step["index"] for step in self.plan if not self.results.get(step["index"], _NOT_RUN).success]
            short = sorted({*short, *due[due.index(index) + 1 :]})
            if (error := self.results[index].error) and error.code in _NEVER_AGAIN:
                raise _Stopped(error)
            finding = self._judge_work(replace(task, brief=self._team.board.task.brief), short, attempt)
            if finding.decision == "approve" and not short:
                return
            if finding.decision != "retry" or attempt == self._tries:
                why = error.message if error and finding.decision == "approve" else finding.reason
                raise _Stopped(Failure(code="work_rejected", message=f"The work did not pass its review. {why}"))
            due = self._to_redo(short, finding)
            redone = [self.results[index] for index in due if index in self.results]
            task = self._again(replace(task, brief=self._team.board.task.brief), finding, attempt, "work", redone)

    def _to_redo(self, short: list[int], finding: Finding) -> list[int]:
        """A redone step begins afresh, so one that has called a write must be asked for by its index."""
        named = {each for each in finding.redo if each in self.results}
        due = sorted({*short, *named}) or [step["index"] for step in self.plan if "task" in step]
        unasked = [each for each in due if each in self.results and each not in named and not self._keeps_its_key(each)]
        wrote = [each for each in unasked if self.results[each].wrote]
        if wrote or not due:
            why = f"Step {wrote[0]} may have changed something, and nobody named it" if wrote else "Nothing was named"
            raise _Stopped(Failure(code="work_rejected", message=f"{why} to be redone. {finding.reason}"))
        return due

    def _keeps_its_key(self, index: int) -> bool:
        """An `idempotent` call that failed can safely be made again, under the same key."""
        spec = self._team.board.tools.get(_member_for(self.plan[index - 1]).called or "")
        return spec is not None and spec.effect == "idempotent" and not self.results[index].success

    def must(self, result: Result) -> Result:
        if result.error or result.skipped:
            raise _Stopped(result.error or Failure(code="rejected", message=f"{result.step} was skipped."))
        return result

    def report(self, status: str, output: Json) -> Json:
        steps = [{"index": index, "step": each.step, **each.facts()} for index, each in sorted(self.results.items())]
        histories = {"plans": self.plans, "reviews": self.reviews, "retries": self.retries}
        return {"status": status, "output": output, "plan": self.plan, "steps": steps, **histories}

    def _do(self, step: dict[str, Json], task: Task, attempt: int) -> Result:
        index, executor = step["index"], self._team.role("executor")
        key, reason = _key(f"step-{index}", attempt), f"it takes step {index} of the plan"
        before = task.given(*(result for each, result in sorted(self.results.items()) if each <= index))
        if "task" in step and executor:
            told = before.told(f"The plan: {as_text(self.plan)}\n\nDo step {index}: {as_text(step['task'])}")
            return self._team.run(executor, told, key=key, reason=reason)
        seat = Seat(None, key, _member_for(step))
        input = step.get("args", step.get("input"))
        if last_try := self.results.get(index):  # A person may have changed what it was given.
            input = self._team.board.done[last_try.step.rpartition("/")[2]].input
            before = before.briefed(retry_of=last_try.step) if self._keeps_its_key(index) else before
        return self._team.run(seat, replace(before, input=input), reason=reason)

    def _judge_plan(self, task: Task, draft: Result, version: int) -> Finding:
        try:
            self.plan = read_plan(draft.output, self._team)
        except BadPlan as error:
            return self._record("plan", version, Finding("retry", str(error), str(error)), draft, None)
        self.plans.append(self.plan)
        id = self._id("pln", draft)
        self._team.records[id] = [Event(e.PlanCreated(id=id, version=version, steps=tuple(self.plan)))]
        asked = task.given(draft).told(f"Review this plan, before anything is done: {as_text(self.plan)}")
        return self._ask("plan", version, asked, Finding("approve", "Every step can be carried out."), draft)

    def _judge_work(self, task: Task, short: list[int], attempt: int) -> Finding:
        results = [result for _, result in sorted(self.results.items())]
        by_rule = Finding("approve", "Every step succeeded, and passed its gates.")
        if short and (error := self.results[short[0]].error):
            mendable = error.retryable or (error.code == "gate_failed" and "task" in self.plan[short[0] - 1])
            by_rule = Finding("retry" if mendable else "reject", error.message, error.message)
        asked = task.given(*results).told(f"Review that work. It was done to this plan: {as_text(self.plan)}")
        return self._ask("work", attempt, asked, by_rule, results[-1])

    def _ask(self, what: str, attempt: int, task: Task, by_rule: Finding, about: Result) -> Finding:
        if (reviewer := self._team.role("reviewer")) is None:
            return self._record(what, attempt, by_rule, about, None)
        key = _key(f"{what}-review", attempt)
        if reviewer.member.review and what == "plan":  # A person is shown the plan, as it was understood.
            task = replace(task, earlier=()).briefed(shown=self.plan)
        answer = self.must(
            self._team.run(reviewer, task.told(_VERDICT).ungated(), key=key, reason=f"it reviews the {what}")
        )
        if reviewer.member.review and what == "plan" and answer.output != self.plan:
            try:
                self.plans.append(plan := read_plan(answer.output, self._team))
                self.plan = plan
            except BadPlan as error:
                return self._record(what, attempt, Finding("reject", str(error)), answer, reviewer)
        if reviewer.member.review and what == "work" and about.success:
            self.results[max(self.results)] = replace(about, output=answer.output)
        finding = Finding("approve", "A person approved.") if reviewer.member.review else read_finding(answer)
        return self._record(what, attempt, finding, answer, reviewer)

    def _record(self, what: str, attempt: int, finding: Finding, source: Result, reviewer: Seat | None) -> Finding:
        """A person's verdict is in the log already."""
        by = AGENT + reviewer.member.name if reviewer else RUNTIME
        self.reviews.append(
            {
                "of": what,
                "attempt": attempt,
                "by": reviewer and reviewer.id,
                **finding._asdict(),
                "redo": list(finding.redo),
            }
        )
        if not (reviewer and reviewer.member.review):
            id, now = self._id(f"rev {what} {attempt}", source), self._team.board.now
            vote = Vote(principal=by, decision=finding.decision, at=now, feedback=finding.notes or None)
            verdict = e.ReviewDecided(
                id=id,
                digest=digest(self.plan),
                decision=finding.decision,
                feedback=finding.reason or None,
                votes=(vote,),
            )
            self._team.records[id] = [Event(verdict, actor=by)]
        return finding

    def _again(self, task: Task, finding: Finding, attempt: int, what: str, redone: list[Result]) -> Task:
        paths, board = tuple(each.step for each in redone), self._team.board
        self.retries.append({"of": what, "attempt": attempt + 1, "steps": list(paths), "notes": finding.notes})
        error = Failure(
            code="sent_back", message=f"The reviewer sent the {what} back: {finding.notes}", step=board.path
        )
        id = self._id(f"rty {what} {attempt}", redone[-1])
        self._team.records[id] = [
            Event(e.RetryScheduled(attempt=attempt + 1, due=board.now, error=error, review=id, members=paths)),
            *(Event(e.HandoffRetryRequested(id=""), path) for path in paths),
        ]
        return replace(
            task.told(f"The reviewer's notes on the last try: {finding.notes}"), notes=finding.notes, retry=attempt
        )

    def _how_to_plan(self) -> str:
        tools = [self._team.board.tools[name] for name in callable_tools(self._team)]
        kinds = ['{"task": TEXT}, for the executor'] if self._team.role("executor") else []
        kinds += [f'{{{_calling(it)}, "args": {as_text(it.parameters)}}}: {it.description}' for it in tools]
        kinds += [f'{{"workflow": "{name}", "input": ANY}}' for name in callable_workflows(self._team)]
        return "\n- ".join(['Make a plan. Answer only with {"steps": [STEP, …]}. A step is one of:', *kinds])

    def _id(self, what: str, source: Result) -> str:
        return derived_id(
            what[:3], self._team.board.run, f"{what} {source.step or self._team.board.path}", source.attempt
        )


_NOT_RUN = Result.failure("not_run", "It has not run.")


def _member_for(step: dict[str, Json]) -> Member:
    return Member(**{kind: step.get(kind) for kind in ("tool", "plugin", "action", "workflow")})


def _calling(spec: ToolSpec) -> str:
    action = spec.name.partition(".")[2]
    return f'"plugin": "{spec.plugin}", "action": "{action}"' if spec.is_action else f'"tool": "{spec.name}"'


def _key(name: str, attempt: int) -> str:
    return name if attempt == 1 else f"{name}-try-{attempt}"
