"""Extracts entities from text by their shape: capitals, codes and labels. The cue words are English."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations, pairwise

import regex

from roundel_memory.graph.facts import Entity, Facts, entity
from roundel_memory.graph.first_words import lowercase_first_words

_MAX_SENTENCE_CHARS = 1000
_MAX_RELATED = 8

_STOP_WORDS_TEXT = """
    a about after again all also although an and any are as ask at be because been before being between both but by call
    can contact could decided decision did do does during each either error every few finally first fixme for from had
    has have he her here his how however i if in into is it its just last later let many may more most much must my
    never next no not note now of on once one only or other otherwise our out over owner please see she should since
    so some such task than that the their them then there these they this those through to today todo two under
    unless until up use used using very was we were what when where which while who why will with without would
    yes you your monday tuesday wednesday thursday friday saturday sunday january february march april june
    july august september october november december author action dr mr mrs ms prof
"""
_STOP_WORDS = frozenset(_STOP_WORDS_TEXT.split())

_CAPITALISED = r"\p{Lu}[\p{Latin}\p{Cyrillic}\p{Greek}\p{N}]*+(?:['\u2019-]\p{Lu}\p{L}*+)?"
_NAME = rf"{_CAPITALISED}(?: {_CAPITALISED}){{0,4}}"
_FULL_NAME = r"\p{Lu}\p{Ll}++(?: \p{Lu}[\p{L}'\u2019-]++){1,2}+"
_PERSON_VERBS = (
    "said|says|wrote|owns|leads|manages|maintains|decided|approved|reviewed|reported|asked|joined|joins|works|fixed"
)

_SENTENCE_END = regex.compile(
    r"(?<=[.!?])(?<!\b(?:Dr|Mr|Mrs|Ms|Prof|a\.k\.a|e\.g|i\.e)\.)\s++|(?<=[。\uff01\uff1f])|\n(?![^\S\n]*+\p{Ll})"
)
_STATEMENTS = {
    "task": regex.compile(
        r"(?:\b(?:TODO|FIXME|Task|Action(?: item)?)(?:\([^)]{1,40}\))?:|[-*] \[[ xX]\])\**\s*+(.{3,})"
    ),
    "decision": regex.compile(
        r"\b(?:Decision|Decided|DECISION):\**\s*+(.{3,})|^(.*\b(?:(?:decided|agreed) (?:to|that|on)|[Ww]e chose)\b.+)"
    ),
}
_ERROR = regex.compile(r"\b(?:(?:[A-Z]{1,20}_)?ERR(?:OR)?[_-][A-Z0-9_]++|E\d{3,}+|\p{Lu}\w{1,60}(?:Error|Exception))\b")
_PERSON = regex.compile(
    rf"\b(?:Dr|Mr|Mrs|Ms|Prof)\.? ({_NAME})"
    rf"|\b(?:Author|Owner|Assignee|Reviewer|Contact|[Aa]sk|[Cc]ontact|by):? ({_FULL_NAME})"
    rf"|(?<!\b[Tt]he )\b(?!The )({_FULL_NAME}) (?:{_PERSON_VERBS})\b|(?<=\w:? )@(\p{{L}}[\w-]{{1,38}}+)(?![.(/]\w)"
)
_CONCEPT = regex.compile(rf"`([^`\n]{{2,60}})`|「([^」\n]{{2,30}})」|([\p{{Katakana}}ー]{{3,30}})|\b({_NAME})\b")
_ALIAS = regex.compile(
    rf"\b({_NAME}),? \(?(?:also known as|also called|known as|a\.?k\.?a\.?|formerly|short for) (?:the )?[\"“]?({_NAME})"
)
_ABBREVIATED = regex.compile(r" \((\p{Lu}{2,8})s?\)")
_LOWER_WORD = regex.compile(r"\p{L}++|[^\p{L}\s]")
_VERB_NEXT = regex.compile(r" (?:is|was|has|can|will|and|\p{Ll}{2,}s)\b")


def extract_by_rules(facts: Facts, root: Entity, text: str) -> None:
    """Add the entities that a text names, linked to `root`, the node of the text's document or run."""
    written = [" ".join(each[:_MAX_SENTENCE_CHARS].split()) for each in _SENTENCE_END.split(text)]
    sentences = lowercase_first_words(written)
    usage = _WordUsage(sentences)
    for sentence, as_written in zip(sentences, written, strict=True):
        named = list({it.key: facts.mention(it) for it in usage.entities_in(sentence) if it.key}.values())
        for one, other in _aliases(sentence):
            for it in (one, other):
                if all(it.key != each.key for each in named):
                    named.append(facts.mention(it))
            facts.merge(one, other)
        for it in named:
            facts.link(root, "mentions", it)
        for one, other in combinations(sorted(named[:_MAX_RELATED], key=lambda it: it.key), 2):
            facts.link(one, "related_to", other)
        for statement in _statements(as_written):
            facts.link(root, "records", facts.mention(statement))
            for it in named:
                facts.link(statement, "involves" if it.type == "person" else "concerns", it)


class _WordUsage:
    """How a whole text uses its words, which tells a name from a word that only begins a sentence."""

    def __init__(self, sentences: list[str]) -> None:
        words = [_LOWER_WORD.findall(sentence) for sentence in sentences]
        self._within = {word for each in words for before, word in pairwise(each) if before.isalpha() or before == ","}
        pairs = Counter(pair for each in words for pair in _phrases(each))
        self._phrases = {pair for pair, count in pairs.items() if count > 1}
        people = {name for sentence in sentences for name in _people(sentence) if " " in name}
        firsts = Counter(name.split()[0] for name in people)
        self._people = {name.split()[0]: name for name in people if firsts[name.split()[0]] == 1}

    def entities_in(self, sentence: str) -> Iterator[Entity]:
        yield from (entity("error", code) for code in _ERROR.findall(sentence))
        rest = _ERROR.sub(",", sentence)
        for found in _CONCEPT.finditer(rest):
            name = _trimmed(found[4]) if found[4] else found[found.lastindex or 0]
            is_first = not any(map(str.isalpha, rest[: found.start()].rpartition(":")[2]))
            if name in self._people:
                yield entity("person", self._people[name])
            elif len(name) > 1 and not (is_first and name == found[4] and self._only_begins(name, rest[found.end() :])):
                yield entity("concept", name)
        yield from (entity("person", self._people.get(name, name)) for name in _people(sentence))
        yield from (entity("concept", each) for each in _phrases(_LOWER_WORD.findall(rest)) if each in self._phrases)

    def _only_begins(self, name: str, rest: str) -> bool:
        if " " in name or not name.istitle() or name in self._within:
            return False
        return name.lower() in self._within or not _VERB_NEXT.match(rest)


def _trimmed(name: str) -> str:
    words = name.split(" ")
    while words and words[0].lower() in _STOP_WORDS:
        del words[0]
    return " ".join(words)


def _phrases(words: list[str]) -> Iterator[str]:
    for pair in pairwise(words):
        if all(len(word) > 2 and word.islower() and word not in _STOP_WORDS for word in pair):
            yield " ".join(pair)


def _people(sentence: str) -> Iterator[str]:
    return filter(None, (_trimmed(found[found.lastindex or 0]) for found in _PERSON.finditer(sentence)))


def _statements(sentence: str) -> Iterator[Entity]:
    for type in ("task", "decision"):
        if found := _STATEMENTS[type].search(sentence):
            yield entity(type, found[found.lastindex or 0].strip(" .-*"))


def _aliases(sentence: str) -> Iterator[tuple[Entity, Entity]]:
    for one, other in _ALIAS.findall(sentence):
        yield entity("concept", _trimmed(one)), entity("concept", _trimmed(other))
    for found in _ABBREVIATED.finditer(sentence):
        words = sentence[: found.start()].replace("-", " ").split()[-len(found[1]) :]
        if "".join(word[0] for word in words).upper() == found[1]:
            yield entity("concept", " ".join(words)), entity("concept", found[1])
