"""Checks that references, conditions and concurrency keys name only values that will exist."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from roundel_contracts.base import Json
from roundel_contracts.concurrency import KEY_ROOTS, ConcurrencyLimit
from roundel_contracts.definitions import Condition
from roundel_contracts.problems import Flaw, Path
from roundel_core.error_messages import unknown
from roundel_core.expressions import conditions
from roundel_core.expressions.references import BadReference, ParsedReference, references_in
from roundel_core.validation.context import ValidationContext


class StepScope(NamedTuple):
    """The steps that a place in a definition can name. The nearest team with a member of that id decides."""

    members: frozenset[str] = frozenset()
    can_have_ended: Callable[[str], bool] = lambda step: False
    outer: "StepScope | None" = None
    in_a_for_each: bool = False

    def holding(self, id: str) -> "StepScope | None":
        return self if id in self.members else self.outer and self.outer.holding(id)

    def finished(self) -> set[str]:
        outer = self.outer.finished() - self.members if self.outer else set()
        return outer | set(filter(self.can_have_ended, self.members))


def reference_flaws(template: Json, path: Path, scope: StepScope) -> Iterator[Flaw]:
    for place, text in references_in(template, path):
        try:
            reference = ParsedReference.parse(text)
        except BadReference as error:
            yield Flaw.at(place, str(error))
        else:
            yield from _missing(reference.root, reference.step, place, scope)


def condition_flaws(condition: Condition, path: Path, scope: StepScope, context: ValidationContext) -> Iterator[Flaw]:
    if isinstance(condition, str):
        if (
            "${" in condition
            or not condition.strip()
            or re.match(r"\s*(input|output|steps|item)\S*\s*[<>=!]", condition)
        ):
            yield Flaw.at(path, "Give paths, as in {input.amount: {$gt: 100}}, or a sentence with no references.")
        elif "default" not in context.models and "cheap" not in context.models:
            yield Flaw.at(path, "A sentence is judged by a cheap model, or the default one. List one in roundel.yaml.")
    elif not condition:
        yield Flaw.at(path, "This always holds. Say what must.")
    elif flaws := list(conditions.flaws_in(condition, path)):
        yield from flaws
    else:
        for place, (root, *rest), _ in conditions.tests_in(condition, path):
            if root not in ("input", "output", "steps", "item", "index") or (root == "steps" and not rest):
                yield Flaw.at(place, "A path begins with input, output (the previous one), steps.ID, item or index.")
            elif root == "steps" and rest[1:2] not in ([], ["output"], ["success"], ["confidence"]):
                yield Flaw.at(place, "A step has output, success and confidence.")
            else:
                yield from _missing(root, rest[0] if root == "steps" else None, place, scope)


def _missing(root: str, step: str | None, place: Path, scope: StepScope) -> Iterator[Flaw]:
    if root in ("item", "index") and not scope.in_a_for_each:
        yield Flaw.at(place, f"There is no {root} here. It comes with `for_each`.")
    elif step is not None and (holder := scope.holding(step)) is None:
        yield Flaw.at(place, unknown("earlier step", step, scope.finished()))
    elif step is not None and holder and not holder.can_have_ended(step):
        yield Flaw.at(place, f"The step {step!r} has not finished when this one starts. Run it earlier.")


def key_flaws(limit: ConcurrencyLimit | None) -> list[Flaw]:
    key, path = (limit and limit.key) or "", ("concurrency_limit", "key")
    try:
        references = [ParsedReference.parse(text, KEY_ROOTS) for _, text in references_in(key)]
    except BadReference as error:
        return [Flaw.at(path, str(error))]
    if not references and ("{" in key or key.partition(".")[0] in KEY_ROOTS):
        return [Flaw.at(path, "This would be the same text for every run. Write a reference, as ${input.customer}.")]
    return []
