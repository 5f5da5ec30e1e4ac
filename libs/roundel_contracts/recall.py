"""The context that a step automatically receives from memory."""

from typing import Annotated, Literal, TypeAlias

from pydantic import BeforeValidator, Field, StrictBool

from roundel_contracts.base import Contract, Json, Name, StrictContract, omit_empty

MAX_QUERY_CHARS = 2000

Pattern: TypeAlias = Literal["simple", "multi_query", "hierarchical"]


def _never_null(schema: dict[str, Json]) -> None:
    """Remove null from the JSON Schema of a field that is omitted while it is None."""
    del schema["default"]
    schema.update(schema.pop("anyOf")[0])


class Recall(StrictContract):
    """Settings of an agent's automatic context, which is looked up for its task and for each steering message."""

    collections: Annotated[tuple[Name, ...], Field(max_length=20)] | None = Field(
        default=None, exclude_if=lambda names: names is None, json_schema_extra=_never_null
    )
    """The document collections to search. By default, all. An empty list searches none."""
    limit: Annotated[int, Field(ge=1, le=20, strict=True)] = 3
    """The most passages of each kind."""
    pattern: Pattern = "simple"
    retriever: Name | None = omit_empty(None)
    """A retriever from the entry point group `roundel.retrievers`, to use instead of `pattern`."""
    rewrites: Annotated[int, Field(ge=1, le=5, strict=True)] = 2
    """How many other wordings of the query the agent's model writes, for `multi_query`."""
    top_documents: Annotated[int, Field(ge=1, le=50, strict=True)] = 5
    """How many documents a `hierarchical` search takes passages from."""
    filter: dict[str, Json] = omit_empty({})
    """A condition on the documents' metadata."""
    rerank: StrictBool = omit_empty(False)
    documents: StrictBool = True
    memories: StrictBool = True
    graph: StrictBool = True
    required: StrictBool = True
    """If true, a failed look-up fails the step. Otherwise the agent is told, and continues."""


def _from_bool(value: Json) -> Json:
    return {} if value is True else None if value is False else value


MaybeRecall = Annotated[Recall | None, BeforeValidator(_from_bool, json_schema_input_type=Recall | bool | None)]


class Passage(Contract):
    kind: Literal["document", "memory", "graph"]
    source: str
    """What to cite: a document, a memory's id or a notes file, or a node."""
    place: str = omit_empty("")
    """The passage's location in its source: a page, a heading, or lines."""
    text: str
    score: float = 0
