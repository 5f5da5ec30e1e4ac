"""What a step is told from memory without asking for it."""

from typing import Annotated, Literal, TypeAlias

from pydantic import BeforeValidator, Field, StrictBool

from roundel_contracts.base import Contract, Json, Name, StrictContract, omit_empty

MAX_QUERY_CHARS = 2000

Pattern: TypeAlias = Literal["simple", "multi_query", "hierarchical"]


def _never_null(schema: dict[str, Json]) -> None:
    """For a field that is left out of the JSON while it is None."""
    del schema["default"]
    schema.update(schema.pop("anyOf")[0])


class Recall(StrictContract):
    """An agent's automatic context. It is looked up for its task, and again for each message that steers it."""

    collections: Annotated[tuple[Name, ...], Field(max_length=20)] | None = Field(
        default=None, exclude_if=lambda names: names is None, json_schema_extra=_never_null
    )
    """Of documents. By default, all of the workspace's. An empty list finds none."""
    limit: Annotated[int, Field(ge=1, le=20, strict=True)] = 3
    """Of each kind of passage."""
    pattern: Pattern = "simple"
    retriever: Name | None = omit_empty(None)
    """One of the entry point group `roundel.retrievers`, in place of `pattern`."""
    rewrites: Annotated[int, Field(ge=1, le=5, strict=True)] = 2
    """For `multi_query`: how many other wordings the agent's model is asked for."""
    top_documents: Annotated[int, Field(ge=1, le=50, strict=True)] = 5
    """For `hierarchical`: how many documents the passages come from."""
    filter: dict[str, Json] = omit_empty({})
    """On the documents' metadata."""
    rerank: StrictBool = omit_empty(False)
    documents: StrictBool = True
    memories: StrictBool = True
    graph: StrictBool = True
    required: StrictBool = True
    """If the look-up fails, the step does. Otherwise the agent is told so, and goes on."""


def _switched(value: Json) -> Json:
    return {} if value is True else None if value is False else value


MaybeRecall = Annotated[Recall | None, BeforeValidator(_switched, json_schema_input_type=Recall | bool | None)]


class Passage(Contract):
    kind: Literal["document", "memory", "graph"]
    source: str
    """What to cite: a document, a memory's id or a notes file, or a node."""
    place: str = omit_empty("")
    """Where in it: a page, a heading, or lines."""
    text: str
    score: float = 0
