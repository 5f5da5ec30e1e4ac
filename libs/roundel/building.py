"""Agents and teams that are built in Python, with the keys that their files would have."""

from collections.abc import Mapping, Sequence

from roundel_contracts.base import Json


class Built:
    def __init__(self, document: dict[str, Json]) -> None:
        self._document = document
        self.name: str = document["name"]
        self.kind: str = document["kind"]

    def documents(self) -> list[dict[str, Json]]:
        """Its own, and then those of all that it holds, as `definitions.apply` takes them."""
        found: dict[str, Built] = {self.name: self}
        queue, documents = [self], []

        def named(built: Built) -> str:
            if built.name not in found:
                queue.append(found.setdefault(built.name, built))
            elif found[built.name] is not built and found[built.name]._document != built._document:
                raise ValueError(f"Two different definitions are called {built.name!r}. Rename one.")
            return built.name

        def plain(value: Json, key: str = "") -> Json:
            if isinstance(value, Built):
                return named(value) if key in ("agent", "agents", "team") else {value.kind: named(value)}
            if isinstance(value, Mapping):
                return {name: plain(item, name) for name, item in value.items()}
            return [plain(item, key) for item in value] if isinstance(value, list | tuple) else value

        for built in queue:
            documents.append(plain(built._document))
        return documents


class Agent(Built):
    def __init__(self, name: str, prompt: str = "", **keys: Json) -> None:
        super().__init__({"kind": "agent", "name": name, "prompt": prompt, **keys})


class Team(Built):
    """A member is an `Agent`, a `Team`, or a mapping as in a file, which may hold those. Write `else` as `else_`."""

    def __init__(self, name: str, strategy: str = "sequential", members: Sequence[Json] = (), **keys: Json) -> None:
        keys = {key.removesuffix("_"): value for key, value in keys.items()}
        super().__init__({"kind": "team", "name": name, "strategy": strategy, "members": list(members), **keys})
