"""Works out a task's domain and the capabilities that it needs, by whole-word rules."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from roundel_composer import vocabulary as v
from roundel_contracts.plans import Complexity
from roundel_contracts.recommendations import Domain
from roundel_values.json_values import shorten

MAX_CAPABILITIES = 10

_FOR_RELEASE: tuple[Domain, ...] = (
    "code_quality",
    "security",
    "testing",
    "documentation",
    "architecture",
    "performance",
)


@dataclass(frozen=True)
class TaskAnalysis:
    """What the rules or a model made of a task."""

    domain: Domain
    complexity: Complexity
    capabilities: tuple[str, ...]
    confidence: float
    reasons: tuple[str, ...]
    templates: tuple[str, ...] = ()
    strategy: str | None = None
    folder: str | None = None
    """The folder to work on, if only the task's text names it."""
    unmeasured: str | None = None
    """The task's words for something that no analyzer measures, so that only an agent could check it."""


def domain_of(text: str) -> Domain:
    return next(iter(_domains(v.NEGATED.sub(" ", text))[0]), "general")


def folder_in(task: str) -> str | None:
    """Return the folder that a task names, if it names exactly one."""
    named = {each.rpartition("/")[0] if each.endswith(".py") else each for each in v.FOLDER.findall(task)}
    return named.pop() if len(named) == 1 else None


def analyze_task(task: str, own_capabilities: Collection[str] = ()) -> TaskAnalysis:
    """Analyze a task by keywords. `own_capabilities` are the workspace's own, which a task asks for by name."""
    text = v.NEGATED.sub(" ", task)
    domains, sure = _domains(text)
    normalized = _normalize(text)
    own = [each for each in sorted(own_capabilities) if _mentions(normalized, each)]
    domains = {} if own and not sure else domains
    changes = bool(v.CHANGE.search(" ".join(v.REPORT.sub(" ", text).replace("\n", ";").split())))
    needed = [*own, *(each for domain in domains for each in _needed_for(domain, text, changes))]
    needed.sort(key=lambda each: (each == "test_validation", each == "code_review" and changes, each in v.MEASURED_AS))
    needed = [*dict.fromkeys(needed)][:MAX_CAPABILITIES] or ["general"]
    reasons = [f"{word!r} makes it a matter of {domain.replace('_', ' ')}." for domain, word in domains.items()]
    reasons = [f"{v.RELEASE.findall(text)[0]!r} calls for every check."] if v.RELEASE.search(text) else reasons
    reasons += [f"It names {each!r}, which a template of this workspace can do." for each in own]
    unknown = ", ".join(map(repr, _unknown_words(text)[:5]))
    doubts = [
        (0.3, "No word of the rules is in it, so it goes to a generalist.", not domains and not own),
        (0.6, "That word has other meanings too.", domains and not sure),
        (0.7, f"The rules make nothing of {unknown}, so the team may miss the point.", domains and unknown and not own),
        (0.7, "It does not say whether to examine or to change.", domains and not (changes or v.EXAMINE.search(text))),
        (0.6, "It asks for a change, and this team only examines.", changes and needed == ["test_validation"]),
        (0.6, "It rules something out, which rules may misread.", text != task),
        (
            0.5,
            "It seems to ask for an action that no built-in template can take.",
            not own and v.UNSUPPORTED_ACTION.search(text),
        ),
    ]
    held = [(ceiling, why) for ceiling, why, holds in doubts if holds]
    size = len(domains) + len(own) + changes + bool(v.THOROUGH.search(text)) + (len(text.split()) > 60)
    return TaskAnalysis(
        domain=next(iter(domains), "general"),
        complexity="simple" if size <= 1 else "moderate" if size == 2 else "complex",
        capabilities=(*needed, *(["reporting"] if v.REPORT.search(text) and domains else [])),
        confidence=min([0.9 if len(domains) <= 1 else 0.85, *(ceiling for ceiling, _ in held)]),
        reasons=(*reasons, *(why for _, why in held)),
        strategy="debate" if v.COMPARISON.search(text) and not changes else None,
        unmeasured=next(iter(v.UNMEASURED.findall(text)), None),
    )


def _unknown_words(text: str) -> list[str]:
    """Return the words that no rule knows. One known word proves little: "airport security" is not about code."""
    text = v.FOLDER.sub(" ", text) if folder_in(text) and ".py" not in text else text
    known = {nth for pattern in v.KNOWN for found in pattern.finditer(text) for nth in range(*found.span())}
    unknown = (each[0] for each in v.WORD.finditer(text) if not known.issuperset(range(*each.span())))
    return [*dict.fromkeys(shorten(each, 40) for each in unknown)]


def _domains(text: str) -> tuple[dict[Domain, str], bool]:
    """Return the task's domains in order, each with the word that shows it, and whether those words are unambiguous."""
    if release := v.RELEASE.search(text):
        return dict.fromkeys(_FOR_RELEASE, release[0]), True
    text = v.DOCS_COVERAGE.sub("documentation", v.FOLDER.sub(" ", text))
    for sure in (True, False):
        hits = [(hit, name) for name, it in v.DOMAINS.items() if (hit := (it.sure if sure else it.likely).search(text))]
        if hits:
            return {name: hit[0] for hit, name in sorted(hits, key=lambda each: each[0].start())}, sure
    return {}, False


def _needed_for(domain: Domain, text: str, changes: bool) -> tuple[str, ...]:
    if domain == "testing" and v.RUN_TESTS.search(text) and not v.MORE_TESTS.search(text):
        return ("test_validation",)
    if domain == "refactoring" and changes and v.SIMPLIFY.search(text):
        return ("simplification", "test_validation")
    return v.DOMAINS[domain].to_change if changes else v.DOMAINS[domain].to_examine


def _mentions(normalized: str, capability: str) -> bool:
    wanted = _normalize(capability)
    return bool(wanted) and any(
        f" {form} " in f" {normalized} " for form in (wanted, f"{wanted}s", wanted.removesuffix("s"))
    )


def _normalize(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))
