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
from roundel_core.strategies.plans import (
    BadPlan,
    ReviewerVerdict,
    callable_tools,
    callable_workflows,
    read_plan,
    read_verdict,
)
from roundel_core.strategies.tasks import MemberRef, Result, Task
from roundel_core.strategies.team import AsyncTeam, built_in
from roundel_values.json_values import as_text, digest

_VERDICT = (
    'Answer only with {"decision": "approve", "reject" or "retry", "reason": TEXT, "notes": WHAT TO CHANGE, '
    '"confidence": 0 to 1, "redo": [INDEXES OF STEPS]}. A step that changed something is redone only if you name it.'
)
_FINAL = ("rejected", "review_expired", "denied", "unknown_outcome", "unreviewed", "budget_exceeded")
"""The failures that end a pipeline, since no redo could mend them."""


@built_in(most=0, versions=2, takes=("roles", "max_retries", "tools", "workflows"))
async def pipeline(team: AsyncTeam, task: Task) -> Result:
    """A plan is made and reviewed, carried out and reviewed, and done again where it fell short.

    In version 1, a plan may by default call every tool and workflow that the run has pinned.
    """
    progress = _Pipeline(team)
    try:
        if researcher := team.role("researcher"):
            asked = task.ungated().directed(researches=True)
            task = task.given(progress.must(await team.run(researcher, asked, reason="it researches")))
        await progress.make_a_plan(task)
        await progress.carry_it_out(task)
        output = progress.results[len(progress.plan)].output
        if release := team.role("release"):
            approved = task.given(*progress.results.values()).ungated()
            output = progress.must(await team.run(release, approved, reason="the work was approved")).output
    except _Stopped as stopped:
        return Result(progress.report("failed", None), stopped.failure)
    return Result(progress.report("retried_ok" if progress.retries else "ok", output))


class _Stopped(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class _Pipeline:
    def __init__(self, team: AsyncTeam) -> None:
        self._team = team
        self._tries = 1 + (2 if team.settings.max_retries is None else team.settings.max_retries)
        self.plan: list[dict[str, Json]] = []
        self.results: dict[int, Result] = {}
        self.plans: list[Json] = []
        self.reviews: list[dict[str, Json]] = []
        self.retries: list[Json] = []
        self._tries_of: dict[int, list[Result]] = {}
        self._named: set[int] = set()
        """The steps that the reviewer last asked to have redone."""

    async def make_a_plan(self, task: Task) -> None:
        planner, asking = self._team.role("planner"), task
        for version in range(1, self._tries + 1):
            if planner:
                briefed = asking.told(self._how_to_plan()).ungated()
                draft = self.must(
                    await self._team.run(planner, briefed, key=_key(planner.id, version), reason="it plans")
                )
            else:
                draft = Result(
                    task.input if isinstance(task.input, dict) and "steps" in task.input else [{"task": task.input}]
                )
            verdict = await self._judge_plan(task, draft, version)
            if verdict.decision == "approve":
                return
            if verdict.decision == "reject" or planner is None or version == self._tries:
                raise _Stopped(Failure(code="plan_rejected", message=f"The plan was not approved. {verdict.reason}"))
            asking = self._again(task, verdict, version, "plan", [draft]).given(draft)

    async def carry_it_out(self, task: Task) -> None:
        due = [step["index"] for step in self.plan]
        for attempt in range(1, self._tries + 1):
            for index in due:
                self.results[index] = await self._do(self.plan[index - 1], task, attempt)
                if self.results[index].skipped or self.results[index].refused:
                    self.must(self.results[index])
                if not self.results[index].success:
                    break
            short = [step["index"] for step in self.plan if not self.results.get(step["index"], _NOT_RUN).success]
            short = sorted({*short, *due[due.index(index) + 1 :]})
            if (error := self.results[index].error) and error.code in _FINAL:
                raise _Stopped(error)
            verdict = await self._judge_work(
                replace(task, directives=self._team.context.task.directives), short, attempt
            )
            if verdict.decision == "approve" and not short:
                return
            if verdict.decision != "retry" or attempt == self._tries:
                why = error.message if error and verdict.decision == "approve" else verdict.reason
                raise _Stopped(Failure(code="work_rejected", message=f"The work did not pass its review. {why}"))
            due = self._to_redo(short, verdict)
            redone = [self.results[index] for index in due if index in self.results]
            task = self._again(
                replace(task, directives=self._team.context.task.directives), verdict, attempt, "work", redone
            )

    def _to_redo(self, short: list[int], verdict: ReviewerVerdict) -> list[int]:
        """The steps that fell short or that the reviewer names; and if there are none, the executor's."""
        self._named = {each for each in verdict.redo if each in self.results}
        if due := sorted({*short, *self._named}) or [step["index"] for step in self.plan if "task" in step]:
            return due
        raise _Stopped(Failure(code="work_rejected", message=f"Nothing was named to be redone. {verdict.reason}"))

    def must(self, result: Result) -> Result:
        if result.error or result.skipped:
            raise _Stopped(result.error or Failure(code="rejected", message=f"{result.step} was skipped."))
        return result

    def report(self, status: str, output: Json) -> Json:
        steps = [{"index": index, "step": each.step, **each.facts()} for index, each in sorted(self.results.items())]
        histories = {"plans": self.plans, "reviews": self.reviews, "retries": self.retries}
        return {"status": status, "output": output, "plan": self.plan, "steps": steps, **histories}

    async def _do(self, step: dict[str, Json], task: Task, attempt: int) -> Result:
        index, executor = step["index"], self._team.role("executor")
        key, reason = _key(f"step-{index}", attempt), f"it takes step {index} of the plan"
        tries = self._tries_of.setdefault(index, [])
        task = task.given(*(result for each, result in sorted(self.results.items()) if each <= index))
        if "task" in step and executor:
            member = executor
            task = task.told(f"The plan: {as_text(self.plan)}\n\nDo step {index}: {as_text(step['task'])}")
            task = task.taking_over(*tries) if tries and index not in self._named else task
        else:
            member = MemberRef(None, key, _member_for(step))
            input = self._team.log.input_of(tries[-1]) if tries else step.get("args", step.get("input"))
            failed = tries[-1].step if tries and tries[-1].error else ""
            task = replace(task, input=input).directed(retry_of=failed)
        task = task.directed(by_model=bool(self._team.role("planner")))
        tries.append(await self._team.run(member, task, key=key, reason=reason))
        return tries[-1]

    async def _judge_plan(self, task: Task, draft: Result, version: int) -> ReviewerVerdict:
        try:
            self.plan = read_plan(draft.output, self._team)
        except BadPlan as error:
            return self._record("plan", version, ReviewerVerdict("retry", str(error), str(error)), draft, None)
        self.plans.append(self.plan)
        id = self._id("pln", draft)
        self._team.log.records[id] = [Event(e.PlanCreated(id=id, version=version, steps=tuple(self.plan)))]
        asked = task.given(draft).told(f"Review this plan, before anything is done: {as_text(self.plan)}")
        return await self._ask(
            "plan", version, asked, ReviewerVerdict("approve", "Every step can be carried out."), draft
        )

    async def _judge_work(self, task: Task, short: list[int], attempt: int) -> ReviewerVerdict:
        results = [result for _, result in sorted(self.results.items())]
        by_rule = ReviewerVerdict("approve", "Every step succeeded, and passed its gates.")
        if short and (error := self.results[short[0]].error):
            mendable = error.retryable or (error.code == "gate_failed" and "task" in self.plan[short[0] - 1])
            by_rule = ReviewerVerdict("retry" if mendable else "reject", error.message, error.message)
        asked = task.given(*results).told(f"Review that work. It was done to this plan: {as_text(self.plan)}")
        return await self._ask("work", attempt, asked, by_rule, results[-1])

    async def _ask(
        self, what: str, attempt: int, task: Task, by_rule: ReviewerVerdict, about: Result
    ) -> ReviewerVerdict:
        if (reviewer := self._team.role("reviewer")) is None:
            return self._record(what, attempt, by_rule, about, None)
        key = _key(f"{what}-review", attempt)
        if reviewer.spec.review and what == "plan":  # A person is shown the plan, as it was understood.
            task = replace(task, earlier=()).directed(shown=self.plan)
        answer = self.must(
            await self._team.run(reviewer, task.told(_VERDICT).ungated(), key=key, reason=f"it reviews the {what}")
        )
        if reviewer.spec.review and what == "plan" and answer.output != self.plan:
            try:
                self.plans.append(plan := read_plan(answer.output, self._team))
                self.plan = plan
            except BadPlan as error:
                return self._record(what, attempt, ReviewerVerdict("reject", str(error)), answer, reviewer)
        if reviewer.spec.review and what == "work" and about.success:
            self.results[max(self.results)] = replace(about, output=answer.output)
        verdict = ReviewerVerdict("approve", "A person approved.") if reviewer.spec.review else read_verdict(answer)
        return self._record(what, attempt, verdict, answer, reviewer)

    def _record(
        self, what: str, attempt: int, verdict: ReviewerVerdict, source: Result, reviewer: MemberRef | None
    ) -> ReviewerVerdict:
        """Add a verdict to the report and to the log, where a person's verdict is already."""
        by = AGENT + reviewer.spec.name if reviewer else RUNTIME
        self.reviews.append(
            {
                "of": what,
                "attempt": attempt,
                "by": reviewer and reviewer.id,
                **verdict._asdict(),
                "redo": list(verdict.redo),
            }
        )
        if not (reviewer and reviewer.spec.review):
            id, now = self._id(f"rev {what} {attempt}", source), self._team.log.now
            vote = Vote(principal=by, decision=verdict.decision, at=now, feedback=verdict.notes or None)
            decided = e.ReviewDecided(
                id=id,
                digest=digest(self.plan),
                decision=verdict.decision,
                feedback=verdict.reason or None,
                votes=(vote,),
            )
            self._team.log.records[id] = [Event(decided, actor=by)]
        return verdict

    def _again(self, task: Task, verdict: ReviewerVerdict, attempt: int, what: str, redone: list[Result]) -> Task:
        paths = tuple(each.step for each in redone)
        self.retries.append({"of": what, "attempt": attempt + 1, "steps": list(paths), "notes": verdict.notes})
        error = Failure(
            code="sent_back",
            message=f"The reviewer sent the {what} back: {verdict.notes}",
            step=self._team.context.path,
        )
        id = self._id(f"rty {what} {attempt}", redone[-1])
        self._team.log.records[id] = [
            Event(e.RetryScheduled(attempt=attempt + 1, due=self._team.log.now, error=error, review=id, members=paths)),
            *(Event(e.HandoffRetryRequested(id=""), path) for path in paths),
        ]
        return replace(
            task.told(f"The reviewer's notes on the last try: {verdict.notes}"), notes=verdict.notes, retry=attempt
        )

    def _how_to_plan(self) -> str:
        tools = [self._team.context.tools[name] for name in callable_tools(self._team)]
        kinds = ['{"task": TEXT}, for the executor'] if self._team.role("executor") else []
        kinds += [f'{{{_calling(it)}, "args": {as_text(it.parameters)}}}: {it.description}' for it in tools]
        kinds += [f'{{"workflow": "{name}", "input": ANY}}' for name in callable_workflows(self._team)]
        return "\n- ".join(['Make a plan. Answer only with {"steps": [STEP, …]}. A step is one of:', *kinds])

    def _id(self, what: str, source: Result) -> str:
        return derived_id(
            what[:3], self._team.context.run, f"{what} {source.step or self._team.context.path}", source.attempt
        )


_NOT_RUN = Result.failure("not_run", "It has not run.")


def _member_for(step: dict[str, Json]) -> Member:
    return Member(
        id=f"step-{step['index']}", **{key: step.get(key) for key in ("tool", "plugin", "action", "workflow")}
    )


def _calling(spec: ToolSpec) -> str:
    action = spec.name.partition(".")[2]
    return f'"plugin": "{spec.plugin}", "action": "{action}"' if spec.is_action else f'"tool": "{spec.name}"'


def _key(name: str, attempt: int) -> str:
    return name if attempt == 1 else f"{name}-try-{attempt}"
