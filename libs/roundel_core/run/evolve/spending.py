"""Keeps the books of budgets."""

from roundel_contracts.budgets import Budget, Reservation
from roundel_contracts.events import Event
from roundel_contracts.events import run as e
from roundel_contracts.reviews import Review
from roundel_core.run.accounts import Account
from roundel_core.run.evolve.handlers import on
from roundel_core.run.state import Run, Step

SUBAGENT_SECONDS = 300


def accounts_of(run: Run, step: Step, parent: Step | None) -> tuple[Account, ...]:
    accounts = list(parent.accounts) if parent else []
    if parent is None and run.start.budget:
        accounts.append(Account("", step.path, run.start.budget))
    if step.options.budget:
        accounts.append(Account(step.path, step.path, step.options.budget))
    if step.depth:
        time = Budget(seconds=step.options.timeout_seconds or SUBAGENT_SECONDS)
        accounts.append(Account(step.path, step.path, time, is_timeout=True))
    return tuple(accounts)


def account_called(step: Step, name: str) -> Account:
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
    """A call that broke off may have been billed for more than was seen of it, so it costs all that it reserved."""
    usage = outcome.usage
    for account in step.accounts:
        reserved = account.reservations.pop(outcome.request_seq, None)
        unknown = reserved if usage.estimated and isinstance(outcome, e.ModelFailed) else None
        account.spent["tokens"] += unknown.tokens if unknown else usage.input_tokens + usage.output_tokens
        account.spent["usd"] += unknown.usd if unknown else usage.cost_usd or 0


def top_up(step: Step, review: Review) -> None:
    account = account_called(step, review.context["budget"])
    account.review, account.refused = None, review.decision == "reject"
    granted = {"approve": review.context["top_up"], "modify": review.value}.get(review.decision or "", {})
    for measure in account.limits:
        account.limits[measure] += granted.get(measure) or 0


def release(step: Step) -> None:
    if step.held:
        del step.held.held[step.path]
        step.held = None


@on(e.BudgetHeld)
def _held(run: Run, event: Event, data: e.BudgetHeld) -> None:
    step = run.steps[event.step]
    release(step)
    step.held = account_called(step, data.budget)
    step.held.held[step.path] = None
