"""The checks of the key of a `concurrency_limit`."""

from roundel_contracts.concurrency import KEY_ROOTS, ConcurrencyLimit
from roundel_contracts.problems import Flaw
from roundel_core.expressions.references import BadReference, Reference, references_in


def key_flaws(limit: ConcurrencyLimit | None) -> list[Flaw]:
    key, path = (limit and limit.key) or "", ("concurrency_limit", "key")
    try:
        references = [Reference.parse(text, KEY_ROOTS) for _, text in references_in(key)]
    except BadReference as error:
        return [Flaw.at(path, str(error))]
    if not references and ("{" in key or key.partition(".")[0] in KEY_ROOTS):
        return [Flaw.at(path, "This would be the same text for every run. Write a reference, as ${input.customer}.")]
    return []
