"""The keywords by which the rules analyze a task, and the capabilities that each domain needs."""

import re
from typing import NamedTuple

from roundel_contracts.gates import Gate
from roundel_contracts.recommendations import Domain


def words(alternatives: str) -> re.Pattern[str]:
    """Compile a pattern for whole words in any letter case. A space in a phrase also matches a hyphen."""
    choices = "|".join(each.strip().replace(" ", r"[\s-]+") for each in alternatives.split(","))
    return re.compile(rf"\b(?:{choices})\b", re.IGNORECASE)


class DomainRules(NamedTuple):
    sure: re.Pattern[str]
    likely: re.Pattern[str]
    """Words that have other meanings too. They count only where no domain has a sure one."""
    to_examine: tuple[str, ...]
    to_change: tuple[str, ...]
    """The capabilities for a task that asks for a change. `to_examine` has those for one that does not."""


DOMAINS: dict[Domain, DomainRules] = {
    "testing": DomainRules(
        words("tests, testing, untested, pytest, (?:unit|integration|regression|failing|flaky|a) test, "
              "test (?:suite|cases?|coverage), (?:branch|line|code) coverage, uncovered"),
        words("test, tested, coverage, flaky"),
        ("coverage_analysis",), ("test_generation", "test_validation"),
    ),
    "security": DomainRules(
        words("security, insecure, vulnerab(?:le|ility|ilities), (?:sql|shell|command|code) injections?, xss, csrf, "
              "ssrf, cves?, owasp, bandit, exploit(?:s|able)?, hard coded (?:secrets?|passwords?|credentials?), "
              "hardcoded, path traversal"),
        words("secure, secrets?, passwords?, credentials?, unsafe, auth, authentication, audit"),
        ("security_audit",), ("security_audit", "refactoring", "test_validation"),
    ),
    "code_quality": DomainRules(
        words("code (?:quality|review|smells?|style), lint(?:s|ing|er)?, ruff, mypy, pep 8, pep8, "
              "type (?:errors?|hints?|annotations?|check(?:s|ing)?), review (?:the|this|my|our) code, pull request"),
        words("quality, review, bugs?, readability, maintainability"),
        ("code_review",), ("refactoring", "code_review"),
    ),
    "documentation": DomainRules(
        words("documentation, docstrings?, docs, readme, undocumented, documented, api reference, "
              "document (?:the|this|our|all|every)"),
        words("document, comments, tutorial, changelog"),
        ("documentation_analysis",), ("documentation_writing",),
    ),
    "performance": DomainRules(
        words("performance, bottlenecks?, latency, throughput, slow(?:er|est|ness|ly)?, speed up, faster, "
              "optimi[sz](?:e|ation|ations), memory (?:usage|leaks?), "
              "(?:cyclomatic|code) complexity, hot (?:paths?|spots?)"),
        words("speed, profile, efficient, inefficient, complexity"),
        ("performance_analysis",), ("performance_analysis", "refactoring", "test_validation"),
    ),
    "architecture": DomainRules(
        words("architectur(?:e|al), (?:import|dependency) (?:cycles?|graph), "
              "(?:circular|cyclic) (?:imports?|dependenc(?:y|ies)), "
              "coupling, coupled, layering, (?:module|package) (?:structure|boundaries)"),
        words("design, structure, dependencies, layers"),
        ("architecture_analysis",), ("architecture_analysis", "refactoring", "test_validation"),
    ),
    "refactoring": DomainRules(
        words("refactor(?:s|ed|ing)?, restructure, simplify, deduplicate, (?:duplicated?|dead) code, "
              "tech(?:nical)? debt"),
        words("clean up, cleanup, tidy, rename, extract"),
        ("performance_analysis", "code_review"), ("refactoring", "test_validation"),
    ),
}  # fmt: skip

DOCS_COVERAGE = words("(?:docstring|documentation|docs?) coverage")
RELEASE = words(
    "(?:ready|fit) (?:for|to) (?:a |the )?(?:release|ship|production), release (?:review|readiness|ready), "
    "(?:review|check|audit) (?:this|the|our|my) (?:repo|repository|code|project|package) for (?:a )?release, "
    "(?:can (?:we|i)|(?:we|i) can) (?:release|ship), pre release (?:checks?|review)"
)
RUN_TESTS = words("run, rerun, validate, pass(?:es|ing)?, fail(?:s|ing|ures?)?, flaky, green")
MORE_TESTS = words("coverage, uncovered, untested, covered, add, write, generate, create")
SIMPLIFY = words("simplify, dead code, tidy, clean up")
REPORT = words("(?:write|produce|generate|create|make|give me) (?:an?|the) (?:\\w+ )?(?:report|summary), report")
COMPARISON = words("debate, trade offs?, tradeoffs?, pros and cons, versus, vs, decide (?:between|whether), should we")
THOROUGH = words("comprehensive, thorough(?:ly)?, entire, whole, in depth, end to end")

EXAMINE = words(
    "analy[sz]e, assess, audit, check, evaluate, examine, find, identify, inspect, investigate, lint, list, look, "
    "measure, profile, review, run, scan, show, validate, verify, explain, map, is, are, do, does, how, what, which, "
    "where, why, report, ensure, make sure, weigh"
)
_CHANGES = words(
    "add, break, clean up, create, deduplicate, document (?:the|this|our|all|every), extract, fix, generate, harden, "
    "improve, increase, make(?! sure), mend, "
    "optimi[sz]e, patch, raise, reduce, refactor, remove, rename, restructure, rewrite, "
    "simplify, speed up, split, tidy, update, write"
)
_BEFORE_IMPERATIVE = words("and, then, please, also, now, you, me, let['\u2019]?s, (?:want|need|like) to")
CHANGE = re.compile(rf"(?:^|[.,;:!?*\n]|(?<!\w)-|{_BEFORE_IMPERATIVE.pattern}) ?{_CHANGES.pattern}", re.IGNORECASE)
"""Matches a verb of change only in the imperative: "fix it" asks for a change, and "review the fix" does not."""
UNSUPPORTED_ACTION = words(
    "deploy, delete, drop, publish, push, merge, commit, send, email, pay, refund, install, restart, book"
)
"""Matches actions that no built-in template can take."""
NEGATED = re.compile(
    r"(?:\b(?:do not|don['\u2019]?t|never|without|except|skip|ignore|but not|and not)|(?:^|(?<=[.,;:!?] ))no)\b"
    r"(?:(?!\bbut\b)[^.,;:!?\n])*",
    re.IGNORECASE,
)
FOLDER = re.compile(r"""(?<![^\s`'"(])(?:(?:\.|src|libs?|app|services|packages)/[\w./-]*[\w/]|\w[\w./-]*/(?![\w/]))""")
UNMEASURED = words(
    "readme, changelog, tutorial, cves?, xss, csrf, ssrf, owasp, path traversal, latency, throughput, "
    "memory (?:usage|leaks?), pull request, (?:duplicated?|dead) code, flaky, hardcoded, hard coded \\w+"
)
"""Matches topics that belong to a domain, but that its analyzer does not measure or gate."""

_ORDINARY = words(
    "an?, the, this, these, that, those, our, my, its?, their, them, there, i, we, you, me, us, all, any, every, "
    "each, everything, anything, some, no, of, in, on, at, to, for, from, with, by, about, across, into, and, or, "
    "then, also, if, whether, so, too, very, just, now, still, please, thanks, can, could, would, will, should, be,"
    " has, have, want, need, like, let, s, tell, give, see, get, quick(?:ly)?, good, bad, well, ok, okay, enough, "
    "much, many, more, most, worst, highest, lowest, missing, current, public, async, python, tightly, potential, "
    "possible, known, code, codebase, source, repo, repository, project, package, modules?, files?, folder, "
    "directory, functions?, class(?:es)?, methods?, imports?, lines?, branch(?:es)?, api, unit, suite, problems?, "
    "issues?, errors?, warnings?, holes?, flaws?, risks?, gaps?, weakness(?:es)?, findings?, results?, analysis, "
    "checks"
)
"""Matches filler words, which ask for nothing themselves."""
KNOWN = (
    *(pattern for field in DOMAINS.values() for pattern in (field.sure, field.likely)),
    *(
        DOCS_COVERAGE,
        RELEASE,
        RUN_TESTS,
        MORE_TESTS,
        SIMPLIFY,
        REPORT,
        COMPARISON,
        THOROUGH,
        EXAMINE,
        _CHANGES,
        _ORDINARY,
    ),
)
WORD = re.compile(r"(?<![\w/.])[./~]*/\w[\w/]*|\w+")
"""Matches one word. A path counts as one, so that `/api` is not taken for "api"."""

_PASSING = Gate(metric="passed_percent", min=100)
ANALYZERS: dict[str, tuple[str, tuple[Gate, ...]]] = {
    "coverage_analysis": ("analyze_coverage", (Gate(metric="coverage_percent", min=80), _PASSING)),
    "test_validation": ("validate_tests", (_PASSING,)),
    "security_audit": ("analyze_security", (Gate(metric="high", max=0),)),
    "code_review": ("analyze_quality", (Gate(metric="score", min=7),)),
    "documentation_analysis": ("analyze_documentation", (Gate(metric="documented_percent", min=80),)),
    "performance_analysis": ("analyze_performance", (Gate(metric="max_complexity", max=10),)),
    "architecture_analysis": ("analyze_architecture", (Gate(metric="cycles", max=0),)),
}
"""The analyzer that measures each capability, and its default gates."""

MEASURED_AS = {
    "test_generation": "coverage_analysis",
    "documentation_writing": "documentation_analysis",
    "refactoring": "performance_analysis",
    "simplification": "performance_analysis",
}
"""The capabilities that change files, each with the capability whose analyzer shows where to change them."""
