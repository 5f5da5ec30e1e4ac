"""Rules that look at an agent before each turn, and may add a note to its conversation."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias, get_args

from roundel_contracts.base import Instant
from roundel_contracts.events import run as e
from roundel_core.accounts import BudgetAccount
from roundel_core.agent.state import AgentState
from roundel_values.json_values import clean_text

_BY_SEVERITY = get_args(e.Severity)
_NOTE_CHARS = 2000


class Situation(NamedTuple):
    """What a reminder rule can see of an agent. The rule must not change any of it."""

    mind: AgentState
    """The agent's state, such as how many `operations` it has made."""
    window: int | None
    accounts: tuple[BudgetAccount, ...]
    now: Instant


class Note(NamedTuple):
    severity: e.Severity
    text: str
    key: str = ""
    """The note's subject. A rule's note is added only if its key or severity differs from the last one's."""


Rule: TypeAlias = Callable[..., Note | None]
"""A reminder rule: takes a `Situation`, and the agent's settings as keywords. Entry point: `roundel.reminders`."""


def context(seen: Situation, above: float = 0.87) -> Note | None:
    if not seen.window or (share := seen.mind.conversation.tokens / seen.window) <= above:
        return None
    text = f"Your context is {share:.0%} full. Older messages will soon be summarised, so restate what must be kept."
    return Note("warning", text, str(seen.mind.compressions))


def failures(seen: Situation, warning: float = 0.2, critical: float = 0.5, at_least: float = 5) -> Note | None:
    failed, made = seen.mind.failed_operations, seen.mind.operations
    if made < at_least or failed <= warning * made:
        return None
    text = f"{failed} of your {made} tool calls have failed. Read the errors, and change your approach."
    return Note("critical" if failed > critical * made else "warning", text)


def compressions(seen: Situation, times: float = 5) -> Note | None:
    if seen.mind.compressions < times:
        return None
    return Note("info", f"This conversation was summarised {seen.mind.compressions} times. Early details may be lost.")


def old_todos(seen: Situation, hours: float = 24) -> Note | None:
    todos = seen.mind.todos.values()
    old = sum(todo.status == "completed" and (seen.now - todo.since).total_seconds() > hours * 3600 for todo in todos)
    if not old:
        return None
    return Note(
        "info", f"{old} of your todos were completed over {hours:g} hours ago. Take them off the list.", str(old)
    )


def repeats(seen: Situation, times: float = 3) -> Note | None:
    mind = seen.mind
    if mind.repeats < times or mind.last_call is None:
        return None
    text = f"You have made the same call of {mind.last_call[0]} {mind.repeats} times in a row. Try something else."
    return Note("warning", text, str(mind.operations - mind.repeats))


def budget(seen: Situation, above: float = 0.8) -> Note | None:
    for account in seen.accounts:
        for measure, limit in account.limits.items():
            if (share := account.used(measure, seen.now) / limit) > above:
                text = f"{share:.0%} of your budget of {measure} is spent. Finish with what you have."
                return Note("warning", text, f"{account.name} {measure} {limit}")
    return None


RULES: dict[str, Rule] = {rule.__name__: rule for rule in (context, failures, compressions, old_todos, repeats, budget)}
OPT_IN = frozenset({"old_todos"})


def due(
    seen: Situation, rules: Mapping[str, Rule], on_error: Callable[[str, Exception], None]
) -> list[e.ReminderIssued]:
    """Apply the rules to an agent, and return the new reminders, most severe first."""
    issued, chosen = [], seen.mind.definition.reminders
    for name, rule in rules.items():
        settings = chosen.get(name, name not in OPT_IN)
        if settings is False:
            continue
        try:
            note = rule(seen) if settings is True else rule(seen, **settings)
            if note and seen.mind.reminded.get(name) != (key := clean_text(f"{note.severity} {note.key}".strip())):
                text = clean_text(note.text)[:_NOTE_CHARS]
                issued.append(e.ReminderIssued(rule=name, severity=note.severity, text=text, key=key))
        except Exception as error:
            on_error(f"reminder {name}", error)
    return sorted(issued, key=lambda each: _BY_SEVERITY.index(each.severity)) if issued else issued
