"""The `memory` section of `roundel.yaml`."""

from typing import Annotated, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from roundel_contracts.base import BaseUrl, Count, Json, Name, Seconds, StrictContract, VariableName
from roundel_contracts.graph import GraphConfig

Language: TypeAlias = Literal[
    "none", "arabic", "danish", "dutch", "english", "finnish", "french", "german", "greek", "hindi", "hungarian",
    "indonesian", "italian", "norwegian", "portuguese", "romanian", "russian", "spanish", "swedish", "turkish",
]  # fmt: skip


class LocalModel(StrictContract):
    model: Annotated[str, Field(min_length=1)]
    """A repository on Hugging Face or a folder, with `tokenizer.json` and an ONNX file."""
    file: str | None = None
    """The ONNX file in it. By default `onnx/model.onnx`, or else `model.onnx`."""
    revision: str | None = None
    """Of the repository."""
    max_tokens: Annotated[int, Field(ge=16, strict=True)] = 512
    """What lies beyond is not seen by the model."""


class EmbedderConfig(LocalModel):
    provider: Name = "local"
    """`local`, `openai-compatible`, or one of the entry point group `roundel.embedders`."""
    max_tokens: Annotated[int, Field(ge=16, strict=True)] = 256
    pooling: Literal["mean", "cls"] = "mean"
    query_prefix: str = ""
    """For models that were trained with one, such as `query: `."""
    document_prefix: str = ""
    base_url: BaseUrl | None = None
    api_key_env: VariableName | None = None
    dimensions: Count | None = None
    """Asked of a server whose model can shorten its vectors."""
    timeout_seconds: Seconds = 30
    options: dict[str, Json] = Field(default_factory=dict)
    """For an embedder of your own."""

    @model_validator(mode="after")
    def _says_where_its_server_is(self) -> Self:
        if self.provider == "openai-compatible" and not self.base_url:
            raise ValueError("Give `base_url`, such as https://api.openai.com/v1.")
        if self.provider == "local" and self.base_url:
            raise ValueError("A local embedder has no `base_url`. Add `provider: openai-compatible`.")
        return self

    @property
    def identity(self) -> str:
        """What a collection remembers. Vectors are comparable only if it is the same."""
        details = {"revision": self.revision, "dimensions": self.dimensions, "prefix": self.document_prefix}
        details |= {"file": self.file, "pooling": None if self.pooling == "mean" else self.pooling}
        return f"{self.provider}:{self.model}" + "".join(f" {key}={it!r}" for key, it in details.items() if it)


class StoreConfig(StrictContract):
    provider: Name = "pgvector"
    """Or `qdrant`, `chroma`, `milvus`, `pinecone`, or another of the entry point group `roundel.vector_stores`."""
    url: str | None = None
    path: str | None = None
    """A folder, from the project's, for a store's embedded mode. That serves one process."""
    api_key_env: VariableName | None = None
    options: dict[str, Json] = Field(default_factory=dict)


class MemoryConfig(StrictContract):
    embedder: EmbedderConfig | None = None
    """Without one, search is by keyword alone."""
    reranker: LocalModel | None = None
    """A cross-encoder, for searches that ask for `rerank`."""
    store: StoreConfig = Field(default_factory=StoreConfig)
    graph: GraphConfig = Field(default_factory=GraphConfig)
    chunk_chars: Annotated[int, Field(ge=100, le=8000, strict=True)] = 1200
    """About how long the passages are that a document is cut into, as it is taken in."""
    language: Language = "english"
    """By whose rules words are stemmed. A collection keeps the one that it was made with."""
