"""Whether one JSON Schema can take another's place, for the keywords that ours use."""

from functools import reduce
from math import inf
from operator import getitem

LOWER = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
UPPER = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
INSIDE = {"items": "[]", "additionalProperties": "{}", "propertyNames": "'s key"}


class Comparison:
    """Between schemas of an old document and of a new one. The names of their definitions do not count."""

    def __init__(self, old, new):
        self._old, self._new, self._known = old, new, {}

    def taken(self, old, new, where):
        """How a value that a program used to send may now be refused."""
        return [where + flaw for flaw in self._compare(old, new, sent=True)]

    def given(self, old, new, where):
        """How a value that a program gets may now surprise it. More keys and more words of an enum do not."""
        return [where + flaw for flaw in (*self._compare(old, new, sent=False), *self._lost([old], [new]))]

    def _lost(self, olds, news):
        """The words that a program may wait for in vain. A union's choices count together, so it may gain more."""
        olds = [choice for each in olds for choice in _choices(each, self._old)]
        news = [choice for each in news for choice in _choices(each, self._new)]
        key = frozenset(map(id, olds)), frozenset(map(id, news))
        if key not in self._known:
            self._known[key] = olds, news, []
            before, after = ([word for it in each for word in _words(it) or ()] for each in (olds, news))
            is_open = not after and any(each.get("type") != "null" for each in news)
            flaws = [f" is never {word!r}" for word in before if word not in after and not is_open]
            inside = _parts(news)
            for name, parts in _parts(olds).items():
                flaws += [name + flaw for flaw in self._lost(parts, inside[name])] if name in inside else []
            self._known[key] = olds, news, flaws
        return self._known[key][2]

    def _compare(self, old, new, *, sent):
        olds, news = _choices(old, self._old), _choices(new, self._new)
        pairs = [[(a, b) for b in news] for a in olds] if sent else [[(a, b) for a in olds] for b in news]
        return [flaw for each in pairs for flaw in min((self._one(*pair, sent) for pair in each), key=_gravity)]

    def _one(self, old, new, sent):
        key = id(old), id(new), sent
        if key not in self._known:
            self._known[key] = old, new, []  # A schema that holds itself is taken to fit, until it is found not to.
            self._known[key] = old, new, list(self._flaws(old, new, sent))
        return self._known[key][2]

    def _flaws(self, old, new, sent):
        narrow, wide = (old.get("type"), new.get("type")) if sent else (new.get("type"), old.get("type"))
        if wide not in (None, narrow) and (narrow, wide) != ("integer", "number"):
            yield " has another type"
            return
        if sent:
            yield from _tightenings(old, new)
        else:
            yield from (f".{name} may be missing" for name in {*old.get("required", ())} - {*new.get("required", ())})
        for name, schema in old.get("properties", {}).items():
            if name not in new.get("properties", {}):
                yield f".{name} is gone"
            else:
                yield from (f".{name}{it}" for it in self._compare(schema, new["properties"][name], sent=sent))
        for key in ("items", "additionalProperties"):
            if isinstance(old.get(key), dict) or isinstance(new.get(key), dict):
                inner = (each[key] if isinstance(each.get(key), dict) else {} for each in (old, new))
                yield from (f"[]{it}" for it in self._compare(*inner, sent=sent))


def _choices(schema, document):
    if "$ref" in schema:
        return _choices(reduce(getitem, schema["$ref"].split("/")[1:], document), document)
    inner = schema.get("anyOf") or schema.get("oneOf")
    return [choice for each in inner for choice in _choices(each, document)] if inner else [schema]


def _words(schema):
    return [schema["const"]] if "const" in schema else schema.get("enum")


def _parts(choices):
    """The schemas of what these hold, by place."""
    parts = {}
    for each in choices:
        places = {f".{name}": schema for name, schema in each.get("properties", {}).items()}
        places |= {mark: each[key] for key, mark in INSIDE.items() if isinstance(each.get(key), dict)}
        for place, schema in places.items():
            parts.setdefault(place, []).append(schema)
    return parts


def _gravity(flaws):
    return " has another type" in flaws, len(flaws)


def _tightenings(old, new):
    yield from (f".{name} is now needed" for name in {*new.get("required", ())} - {*old.get("required", ())})
    yield from (f" has a higher {key}" for key in LOWER if new.get(key, -inf) > old.get(key, -inf))
    yield from (f" has a lower {key}" for key in UPPER if new.get(key, inf) < old.get(key, inf))
    if new.get("pattern") not in (None, old.get("pattern")):
        yield " has another pattern"
    before, after = _words(old), _words(new)
    if after is not None and (before is None or any(word not in after for word in before)):
        yield " takes fewer words"
