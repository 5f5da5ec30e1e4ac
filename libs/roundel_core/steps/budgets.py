"""Budget accounting, and what happens at a limit: the call waits, a person is asked, or the step stops."""

from collections.abc import Mapping

from roundel_contracts.base import Failure, Instant
from roundel_contracts.budgets import Budget, Measure, Reservation
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.policies import Policy
from roundel_contracts.reviews import Review
from roundel_core.accounts import BudgetAccount
from roundel_core.effects.review import ask
from roundel_core.kernel.run import Next, RunState, Step, on

SUBAGENT_SECONDS = 300

_ROUNDING = 1e-12


def refusal(run: RunState, step: Step, need: Mapping[Measure, float], now: Instant) -> Next | None:
    """Return None if every budget has room for `need`. Otherwise return the events, if any, that hold or stop it."""
    for account in step.accounts:
        for measure, limit in () if account.is_timeout else account.limits.items():
            left, wanted = limit - account.used(measure, now), need.get(measure, 0)
            if wanted + account.reserved(measure) <= left + _ROUNDING and left > 0:
                continue
            if account.review:
                return _hold(step, account, "A person is asked for a top-up.")
            if account.reserved(measure):
                return _hold(step, account, f"Open calls have reserved what is left of its {measure}.")
            return _at_limit(run, step, account, measure, wanted, now)
    return None


def enforce(run: RunState, step: Step, now: Instant) -> Next:
    """Withdraw a top-up review whose step has ended, or stop a step whose budget's seconds have run out."""
    for account in step.accounts:
        if account.step != step.path:
            continue
        if account.review and step.ended:
            return [e.ReviewWithdrawn(id=account.review, reason="The step that it was for has stopped.")]
        if (due := account.due) and due <= now and not (step.ended or step.interrupt):
            return [e.StepInterrupted(cause=_exceeded(account, "seconds", 0, now))]
    return []


def _hold(step: Step, account: BudgetAccount, reason: str) -> Next:
    return [] if step.path in account.held else [e.BudgetHeld(budget=account.name, reason=reason)]


def _at_limit(run: RunState, step: Step, account: BudgetAccount, measure: Measure, wanted: float, now: Instant) -> Next:
    if account.budget.on_limit == "fail" or account.refused:
        cause = _exceeded(account, measure, wanted, now, _advice(step, measure))
        return [Event(e.StepInterrupted(cause=cause), account.step)]
    used, limit = account.used(measure, now), account.limits[measure]
    more = max(account.budget.by_measure()[measure], used + wanted - limit)
    more = round(more) if measure in ("tokens", "steps") else more
    asked = ask(
        run, run.steps[account.step], now, Policy(),
        {"budget": account.name, "limits": dict(account.limits), "used": {measure: used}, "top_up": {measure: more}},
        kind="budget",
        message=f"{_shortfall(account, measure, wanted, now)} May it have {_amount(measure, more)} more?",
        options=("approve", "reject", "modify", "abort"),
        value_schema=_top_up_schema(account, measure),
    )  # fmt: skip
    return [Event(asked, account.step), *_hold(step, account, "A person is asked for a top-up.")]


def _top_up_schema(account: BudgetAccount, measure: Measure) -> dict[str, object]:
    amounts = {name: {"type": "number", "exclusiveMinimum": 0, "maximum": 1e9} for name in account.limits}
    return {"type": "object", "properties": amounts, "required": [measure], "additionalProperties": False}


def _advice(step: Step, measure: Measure) -> str:
    """How to reserve less, if the step's model was counted at the longest answer that it can give."""
    own = step.directives.own_model
    if own and own.unlimited and own.max_output_tokens and measure in ("usd", "tokens"):
        return f" Or give {own.name} a max_tokens: without one, it may write {own.max_output_tokens:,} tokens."
    return ""


def _exceeded(account: BudgetAccount, measure: Measure, wanted: float, now: Instant, advice: str = "") -> Failure:
    if account.is_timeout:
        message = f"{account.step} worked for {_amount(measure, account.limits[measure])}. Raise its timeout_seconds."
        return Failure(code="timeout", message=message, retryable=True)
    remedy = "A top-up was refused." if account.refused else "Raise the budget, or set its on_limit to ask."
    return Failure(code="budget_exceeded", message=f"{_shortfall(account, measure, wanted, now)} {remedy}{advice}")


def _shortfall(account: BudgetAccount, measure: Measure, wanted: float, now: Instant) -> str:
    used, limit = _amount(measure, account.used(measure, now)), _amount(measure, account.limits[measure])
    next_call = f", and its next call could take {_amount(measure, wanted)}" if measure in ("usd", "tokens") else ""
    return f"{account.name or 'The run'} has used {used} of its budget of {limit}{next_call}."


def _amount(measure: Measure, amount: float) -> str:
    figure = f"{amount:,.{6 if measure == 'usd' else 2}f}".rstrip("0").rstrip(".")
    return f"${figure}" if measure == "usd" else f"{figure} {measure}"


def accounts_of(run: RunState, step: Step, parent: Step | None) -> tuple[BudgetAccount, ...]:
    accounts = list(parent.accounts) if parent else []
    if parent is None and run.start.budget:
        accounts.append(BudgetAccount("", step.path, run.start.budget))
    if step.options.budget:
        accounts.append(BudgetAccount(step.path, step.path, step.options.budget))
    if step.depth:
        time = Budget(seconds=step.options.timeout_seconds or SUBAGENT_SECONDS)
        accounts.append(BudgetAccount(step.path, step.path, time, is_timeout=True))
    return tuple(accounts)


def account_named(step: Step, name: str) -> BudgetAccount:
    return next(account for account in step.accounts if account.name == name)


def start_again(step: Step) -> None:
    if step.depth:
        step.accounts[-1].spent.clear()


def begin_call(step: Step, seq: int, reserved: Reservation | None) -> None:
    release(step)
    for account in step.accounts:
        account.spent["steps"] += 1
        if reserved:
            account.reservations[seq] = reserved


def end_call(step: Step, outcome: e.ModelOutcome) -> None:
    """Charge a model call. One that broke off may have been billed in full, so it costs all that it reserved."""
    usage = outcome.usage
    for account in step.accounts:
        reserved = account.reservations.pop(outcome.request_seq, None)
        unknown = reserved if usage.estimated and isinstance(outcome, e.ModelFailed) else None
        account.spent["tokens"] += unknown.tokens if unknown else usage.input_tokens + usage.output_tokens
        account.spent["usd"] += unknown.usd if unknown else usage.cost_usd or 0


def top_up(step: Step, review: Review) -> None:
    account = account_named(step, review.context["budget"])
    account.review, account.refused = None, review.decision == "reject"
    granted = {"approve": review.context["top_up"], "modify": review.value}.get(review.decision or "", {})
    for measure in account.limits:
        account.limits[measure] += granted.get(measure) or 0


def release(step: Step) -> None:
    for account in step.accounts:
        account.held.pop(step.path, None)


@on(e.BudgetHeld)
def _held(run: RunState, event: Event, data: e.BudgetHeld) -> None:
    step = run.steps[event.step]
    release(step)
    account_named(step, data.budget).held[step.path] = None


def update_clocks(run: RunState, step: Step, now: Instant) -> None:
    """Start or stop a step's budget clocks. They run while it has an open call or waits for a retry."""
    calling = step.awaits("model") or step.awaits("activation" if step.kind == "function" else "tool")
    busy = calling or (step.path in run.progress.retries and not run.progress.paused)
    for account in step.accounts:
        if "seconds" in account.limits:
            account.clock(step.path, busy, now)
            if account.since:
                run.ticking[id(account)] = account
            else:
                run.ticking.pop(id(account), None)
