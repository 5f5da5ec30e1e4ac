"""Fills in the key of a `concurrency_limit` for one run."""

from roundel_contracts.concurrency import KEY_ROOTS, MAX_KEY_CHARS, RunQueue
from roundel_contracts.events.run import RunStarted
from roundel_contracts.problems import Flaw, invalid
from roundel_contracts.values import as_text, shorten
from roundel_core.expressions.references import BadReference, Reference, fill, references_in


def queue_of(start: RunStarted) -> RunQueue | None:
    """Raises `Refused` if the run has no clear key, since a guess would let it past the others of its own."""
    if (limit := start.definitions[start.target].concurrency_limit) is None:
        return None
    facts, needs = {"input": start.input, "metadata": start.metadata}, f"The concurrency_limit of {start.target} needs"
    for _, text in references_in(limit.key):
        reference = Reference.parse(text, KEY_ROOTS)
        try:
            value = fill(f"${{{text}}}", facts, KEY_ROOTS)
        except BadReference:
            value = None
        if not isinstance(value, str | int) or not 0 < len(str(value)) <= MAX_KEY_CHARS:
            found = "It is missing" if value is None else f"It is {shorten(as_text(value), 100) or 'empty'}"
            message = f"{needs} this as its key. {found}. Give a whole number, or 1 to {MAX_KEY_CHARS} characters."
            raise invalid("invalid_input", [Flaw.at((reference.root, *reference.parts), message)])
    key = limit.key and as_text(fill(limit.key, facts, KEY_ROOTS))
    return RunQueue(target=start.target, key=key, limit=limit.limit)
