"""The entities that one document or run mentions, and their relations."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

from roundel_contracts.graph import NodeType
from roundel_memory.parsers.chunks import one_line

SAME = "="
"""The relation from an alias to the entity that it stands for."""

_WORD = re.compile(r"(?:[^\W_]|[+#\u3099\u309a])+")
_ACCENT = re.compile("[\u0300-\u036f]")
_LEADING = {"the", "a", "an", "dr", "mr", "mrs", "ms", "prof"}
_SHARED_KEY_TYPES = ("concept", "person", "error")


class Entity(NamedTuple):
    type: NodeType
    name: str
    key: str
    """The entity's identity. Entities with the same key are one node."""

    def id(self, workspace: str) -> str:
        return f"nod_{sha256(f'{workspace} {self.key}'.encode()).hexdigest()[:24]}"


def entity(type: NodeType, name: str, identity: str | None = None) -> Entity:
    """Make an entity, keyed by its normalised name or else by `identity`, since two documents may share a title.

    Concepts, people and errors share their keys, since rules may take a person for a concept.
    """
    name = one_line(name)
    key = _normalised(name) if identity is None else identity
    return Entity(type, name, key and f"{'' if type in _SHARED_KEY_TYPES else type}:{key}")


@lru_cache(maxsize=20_000)
def _normalised(name: str) -> str:
    """Normalise a name, ignoring case, accents, spacing, an article, a title and a plural."""
    words = _WORD.findall(_ACCENT.sub("", unicodedata.normalize("NFKD", name.casefold())))
    joined = "".join(words[1:] if len(words) > 1 and words[0] in _LEADING else words)
    return joined.removesuffix("s") if len(joined) > 4 and not joined.endswith("ss") else joined


@dataclass
class Facts:
    entities: dict[str, Entity] = field(default_factory=dict)
    mentions: Counter[str] = field(default_factory=Counter)
    links: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    """How often each edge was found, by the source's key, the target's key and the relation."""

    def mention(self, it: Entity) -> Entity:
        if it.key:
            known = self.entities.setdefault(it.key, it)
            if known.type == "concept":
                self.entities[it.key] = known._replace(type=it.type)
            self.mentions[it.key] += 1
        return it

    def link(self, source: Entity, relation: str, target: Entity) -> None:
        if source.key != target.key and source.key in self.entities and target.key in self.entities:
            self.links[source.key, target.key, relation] += 1

    def merge(self, one: Entity, other: Entity) -> None:
        """Make the shorter name an alias of the longer, so that aliases can form no cycle."""
        shorter, longer = sorted((one, other), key=lambda it: (len(it.key), it.key))
        self.link(shorter, SAME, longer)

    def keep(self, most: int) -> None:
        """Drop all but the most mentioned things and the heaviest links. Concepts go first, unless they are aliases."""
        merged = {key for *keys, relation in self.links if relation == SAME for key in keys}
        ranked = sorted(
            self.entities,
            key=lambda key: (self.entities[key].type == "concept" and key not in merged, -self.mentions[key]),
        )
        self.entities = {key: self.entities[key] for key in ranked[:most]}
        among = [(link, count) for link, count in self.links.items() if {*link[:2]} <= self.entities.keys()]
        among.sort(key=lambda each: (each[0][2] == "related_to", -each[1]))
        self.links = Counter(dict(among[: most * 4]))
