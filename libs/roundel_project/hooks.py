"""The flaws in the `hooks` of `roundel.yaml`."""

from collections.abc import Iterator, Mapping

from roundel_contracts.hooks import HOOK_FACTS, Hook
from roundel_contracts.problems import Flaw
from roundel_core.expressions import conditions
from roundel_core.expressions.references import BadReference, ParsedReference, references_in


def hook_flaws(hooks: Mapping[str, Hook]) -> Iterator[Flaw]:
    for name, hook in hooks.items():
        when = ("hooks", name, "when")
        yield from (flaws := list(conditions.flaws_in(hook.when, when)))
        for path, parts, _ in () if flaws else conditions.tests_in(hook.when, when):
            if parts[0] not in HOOK_FACTS:
                yield Flaw.at(path, "A hook's condition looks at `body…` or `headers…`, such as body.type.")
        templates = {key: getattr(hook, key) for key in ("id", "key", "input", "metadata", "thread")}
        for path, text in references_in(templates, ("hooks", name)):
            try:
                ParsedReference.parse(text, HOOK_FACTS)
            except BadReference as error:
                yield Flaw.at(path, str(error))
        if hook.id is not None and not any(references_in(hook.id)):
            message = "With no reference in it, every delivery would count as the first one again."
            yield Flaw.at(("hooks", name, "id"), f"{message} Write, for example, ${{body.id}}.")
