"""Works out where a reviewer's edit reaches.

An edit replaces the value in every step that only passed it on. Where the run would still use the original, `modify`
is not offered, or that part of the value is locked.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TypeAlias

from roundel_contracts.base import Json
from roundel_contracts.problems import Path
from roundel_core.expressions.references import MISSING, look_up
from roundel_core.kernel import facts
from roundel_core.kernel.run import RunState, Step, TeamState
from roundel_core.strategies import STRATEGIES
from roundel_core.strategies.order import SEQUENCES
from roundel_core.strategies.uses import EVERYTHING, Use, uses_by_member

_MAX_FIXED_PARTS = 100
_WORD = re.compile(r"\w+")
_FIXED = "A later step takes this value from elsewhere, so an edit would not reach it. Leave it, or reject."

Terms: TypeAlias = dict[str, Json] | None
"""A JSON Schema that an edit must fit, which is empty if any will do. None if no edit can be offered."""


def holders_of(run: RunState, step: Step, shown: Json) -> list[Step]:
    """The earlier steps whose output a step only passes on: through reviews, nested teams and branches not taken."""

    def holds_it(other: Step) -> bool:
        before = [other.output, *(value for by, value in other.edits if by != step.path)]
        return other.status == "succeeded" and before[-1] == shown

    found = [step]
    while source := next(filter(holds_it, _sources_of(run, found[-1])), None):
        found.append(source)
    return found[1:]


def terms_for_an_output(run: RunState, step: Step, shown: Json) -> Terms:
    """The terms for editing what a review shows, or a step's result at a breakpoint."""
    holders = holders_of(run, step, shown)
    first = (holders or [step])[-1]
    original = _Original(shown, {each.path for each in holders}, is_input=first.kind == "review")
    original.is_input &= first.directives.shown is None
    for outer, team, turn in run.teams_around(step):
        if not outer.is_for_each:
            in_line = turn.step is step and step.kind == "review" and team.strategy in SEQUENCES
            original.look_through(run, outer, team, turn.step.id, in_line)
    return original.terms()


def terms_for_an_input(run: RunState, step: Step) -> Terms:
    """The terms for editing a step's input at a breakpoint. A team's members may reach past it."""
    original = _Original(step.input, set(), is_input=False)
    if step.team:
        own, known = "item" if step.is_for_each else "input", facts.inside(run, step)
        for _, uses in uses_by_member(step.team.settings, run.start.definitions, items=step.is_for_each):
            original.note(known, (use for use in uses if use != EVERYTHING and use[0] not in (own, "output")))
    return original.terms()


def _sources_of(run: RunState, step: Step) -> Iterator[Step]:
    """The steps that a step's output may have come from unchanged, the likeliest first. Each ended before it."""
    yield from reversed(step.children.values()) if step.team else ()
    if step.given and (step.kind == "review" or (step.team and step.team.roster.order.chooses)):
        yield run.steps[step.given[-1]]


class _Original:
    """Finds where a run would still use a value after a person has replaced it."""

    def __init__(self, value: Json, replaced: set[str], *, is_input: bool) -> None:
        self.is_input = is_input
        """True if the value is a team's input or an item, which no edit replaces."""
        self._value, self._replaced = value, replaced
        self._used_whole = False
        self._parts_used: set[Json] = set()

    def look_through(self, run: RunState, outer: Step, team: TeamState, own: str, in_line: bool) -> None:
        """Note what the members of a team around the edit will use, after it or beside it."""
        order, known = team.roster.order, facts.inside(run, outer)
        if team.strategy not in STRATEGIES or (team.strategy == "pipeline" and self.is_input):
            self._note_all_read(run, outer, known, team.roster.by_id, but=set())  # Its strategy may hold anything.
        for id, uses in uses_by_member(team.settings, run.start.definitions):
            is_past = order.before(id, own) and not (order.may_precede(own, id) if order.graph else order.repeats)
            if id == own or is_past or order.excludes(id, own) or self._used_whole:
                continue
            beside = not (order.before(own, id) or order.before(id, own))
            replaced = set() if beside else self._replaced
            self.note(known, (use for use in uses if use != EVERYTHING and use[0] != "output"), replaced)
            # An agent that follows the review in a sequence is given the edit in the place of the input.
            told = in_line and id in team.roster.by_id and team.roster.by_id[id].spec.kind in ("agent", "skill")
            hears = EVERYTHING in uses and self.is_input and not told
            if hears or (beside and any(use == EVERYTHING or use[0] == "output" for use in uses)):
                earlier = (each for each in team.turns_by_id if order.before(each, id))
                self._note_all_read(run, outer, known, earlier, but=replaced)

    def note(self, known: dict[str, Json], uses: Iterable[Use], replaced: Iterable[str] = ()) -> None:
        for root, *parts in uses:
            if root != "steps":
                value = known.get(root, MISSING)
            elif (
                (step := known["steps"].find(parts[0])) and step.path not in replaced and parts[1:2] in ([], ["output"])
            ):
                value, parts = step.passed_on, parts[2:]
            else:
                continue
            for part in parts:
                self._used_whole |= value == self._value
                value = look_up(value, [part])
            if value is not MISSING and root != "index":
                self._used_whole |= any(each == self._value for _, each in _values_in(value))
                self._parts_used.update(each for _, each in _values_in(value) if _is_distinctive(each))

    def terms(self) -> Terms:
        parts = [(path, value) for path, value in _values_in(self._value) if not isinstance(value, dict | list)]
        fixed = [(path, value) for path, value in parts if _is_distinctive(value) and value in self._parts_used]
        if self._used_whole or (fixed and len(fixed) == len(parts)):
            return None
        texts = [(path, value) for path, value in parts if isinstance(value, str) and value not in self._parts_used]
        kept = chain(((path, {"const": value}) for path, value in fixed), _mentions(self._parts_used, texts))
        terms = [_at(path, schema) for path, schema in islice(kept, _MAX_FIXED_PARTS + 1)]
        return None if len(terms) > _MAX_FIXED_PARTS else {"allOf": terms} if terms else {}

    def _note_all_read(
        self, run: RunState, outer: Step, known: dict[str, Json], ids: Iterable[str], but: set[str]
    ) -> None:
        steps = [*map(run.steps.__getitem__, outer.given), *filter(None, map(known["steps"].find, ids))]
        heard = [known["input"], *(step.passed_on for step in steps if step.path not in but)]
        self._used_whole |= self._value in heard


def _values_in(value: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    yield path, value
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _values_in(item, (*path, key))


def _is_distinctive(value: Json) -> bool:
    """Whether a value is distinctive enough that, if it is in two places, one probably came from the other."""
    return isinstance(value, str | int | float) and not isinstance(value, bool) and value != ""


def _mentions(values: Iterable[Json], texts: list[tuple[Path, str]]) -> Iterator[tuple[Path, dict[str, Json]]]:
    """Yield a schema for each text that mentions one of these values, which requires it to keep doing so."""
    by_word = defaultdict[str, list[str]](list)
    for spelling in sorted(map(str, values)) if texts else ():
        by_word[max(_WORD.findall(spelling.lower()), key=len, default="")].append(spelling)
    for path, text in texts:
        for spelling in (it for word in sorted(by_word.keys() & _WORD.findall(text.lower())) for it in by_word[word]):
            pattern = rf"(?i)(?<!\w){re.escape(spelling)}(?!\w|[.,@-]\w)"
            if spelling.lower() in text.lower() and re.search(pattern, text):
                yield path, {"type": "string", "pattern": pattern}


def _at(path: Path, schema: dict[str, Json]) -> dict[str, Json]:
    schema = schema | {"$comment": _FIXED}
    for key in reversed(path):
        if isinstance(key, str):
            schema = {"type": "object", "properties": {key: schema}, "required": [key]}
        else:
            schema = {"type": "array", "prefixItems": [*[{}] * key, schema], "minItems": key + 1}
    return schema
