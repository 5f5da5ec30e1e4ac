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
    """The path of the model's ONNX file. By default `onnx/model.onnx`, or else `model.onnx`."""
    revision: str | None = None
    """The revision of the repository."""
    max_tokens: Annotated[int, Field(ge=16, strict=True)] = 512
    """The most tokens that the model reads of a text. The rest is truncated."""


class EmbedderConfig(LocalModel):
    provider: Name = "local"
    """`local`, `openai-compatible`, or one of the entry point group `roundel.embedders`."""
    max_tokens: Annotated[int, Field(ge=16, strict=True)] = 256
    pooling: Literal["mean", "cls"] = "mean"
    query_prefix: str = ""
    """The prefix of queries, such as `query: `, for a model that was trained with one."""
    document_prefix: str = ""
    base_url: BaseUrl | None = None
    api_key_env: VariableName | None = None
    dimensions: Count | None = None
    """The vector size to request from a server whose model can shorten its vectors."""
    timeout_seconds: Seconds = 30
    options: dict[str, Json] = Field(default_factory=dict)
    """Options for a custom embedder."""

    @model_validator(mode="after")
    def _says_where_its_server_is(self) -> Self:
        if self.provider == "openai-compatible" and not self.base_url:
            raise ValueError("Give `base_url`, such as https://api.openai.com/v1.")
        if self.provider == "local" and self.base_url:
            raise ValueError("A local embedder has no `base_url`. Add `provider: openai-compatible`.")
        return self

    @property
    def identity(self) -> str:
        """The description of the embedder that a collection stores. Vectors are comparable only if it is equal."""
        details = {"revision": self.revision, "dimensions": self.dimensions, "prefix": self.document_prefix}
        details |= {"file": self.file, "pooling": None if self.pooling == "mean" else self.pooling}
        return f"{self.provider}:{self.model}" + "".join(f" {key}={it!r}" for key, it in details.items() if it)


class StoreConfig(StrictContract):
    provider: Name = "pgvector"
    """`pgvector`, `qdrant`, `chroma`, `milvus`, `pinecone`, or a name from the group `roundel.vector_stores`."""
    url: str | None = None
    path: str | None = None
    """The folder of a store in embedded mode, relative to the project. That mode serves only one process."""
    api_key_env: VariableName | None = None
    options: dict[str, Json] = Field(default_factory=dict)


class MemoryConfig(StrictContract):
    embedder: EmbedderConfig | None = None
    """The embedding model. Without one, search uses keywords alone."""
    reranker: LocalModel | None = None
    """A cross-encoder, for searches that ask for `rerank`."""
    store: StoreConfig = Field(default_factory=StoreConfig)
    graph: GraphConfig = Field(default_factory=GraphConfig)
    chunk_chars: Annotated[int, Field(ge=100, le=8000, strict=True)] = 1200
    """The approximate length of the chunks that documents are split into."""
    language: Language = "english"
    """The language for stemming. A collection keeps the language that it was created with."""
