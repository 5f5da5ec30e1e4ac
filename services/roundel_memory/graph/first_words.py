"""Tells whether a sentence's first word is part of the name that follows it. Its capital letter is no evidence."""

from collections.abc import Sequence

import regex

_ADVERBIALS = """
    above according across afterward afterwards against along already always among anyway apart around behind below
    besides beyond cc cheers dear despite earlier else even ever further furthermore given hello hence hey hi indeed
    inside instead like likewise maybe meanwhile moreover nevertheless nonetheless nowadays often outside overall per
    perhaps plus regarding sadly second sometimes somehow soon still thank thanks thereafter therefore third though thus
    together tomorrow tonight toward towards unlike upon via whenever whereas wherever whether within yesterday yet
"""
_COMMANDS = """
    add apply avoid build change check choose click configure connect copy create delete deploy disable download edit
    email enable ensure enter find fix follow get give install invite keep launch meet migrate move notify open page
    ping press read remove rename replace restart run select send set start stop take tell test try update upgrade visit
"""
_NEVER_A_NAME, _VERBS = frozenset(_ADVERBIALS.split()), frozenset(_COMMANDS.split())

_ADVERB = regex.compile(r"\p{L}{2,}(?:[ae]tely|ally|[ae]ntly|[ou]usly|fully|ingly|edly|[ai]bly|arily|ckily|stly|arly)")
_OPENING = regex.compile(r"(\P{L}*+)(\p{Lu}\p{Ll}++) (\p{Lu}\w*+(?: \p{Lu}\w*+)*+)")
_WITHIN = regex.compile(r"(?<=[\p{Ll},:] )\p{Lu}\w*+(?: \p{Lu}\w*+)*+")
_IS_THE_SUBJECT = regex.compile(r" (?:is|was|has|can|will|\p{Ll}{2,}(?:s|ed))\b")


def lowercase_first_words(sentences: Sequence[str]) -> list[str]:
    """Lowercase each sentence's first word where it is no part of the following name: "yesterday Grace Hopper"."""
    openings = [_OPENING.match(sentence) for sentence in sentences]
    known = {
        name
        for sentence, opening in zip(sentences, openings, strict=True)
        for name in _WITHIN.findall(sentence, opening.end() if opening else 0)
    }
    return [
        f"{it[1]}{it[2].lower()}{sentence[it.end(2) :]}" if it and _is_outside_the_name(it, known) else sentence
        for sentence, it in zip(sentences, openings, strict=True)
    ]


def _is_outside_the_name(opening: "regex.Match[str]", known: set[str]) -> bool:
    word, rest = opening[2].lower(), opening[3]
    if f"{opening[2]} {rest}" in known:
        return False
    if word in _NEVER_A_NAME or _ADVERB.fullmatch(word) or (" " in rest and rest in known):
        return True
    return word in _VERBS and not _IS_THE_SUBJECT.match(opening.string, opening.end())
