"""Embeddings from any server that speaks OpenAI's `/embeddings`."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

import httpx2
from pydantic import BaseModel, ValidationError

from roundel_contracts.memory_settings import EmbedderConfig
from roundel_memory.embedding.contract import EmbedderError
from roundel_values.backoff import Backoff
from roundel_values.json_values import shorten

_WAITS = [Backoff(0.25, 4, factor=4).delay(retries) for retries in range(3)]
_LONGEST_WAIT = 10


class _Embedding(BaseModel):
    index: int = 0
    embedding: list[float]


class _Response(BaseModel):
    data: list[_Embedding]


class RemoteEmbedder:
    def __init__(self, config: EmbedderConfig, project: Path) -> None:
        key = os.environ.get(config.api_key_env, "").strip() if config.api_key_env else None
        if key == "":
            raise EmbedderError(f"{config.api_key_env} is not set where the memory service runs. Export it.")
        self._url = f"{(config.base_url or '').rstrip('/').removesuffix('/embeddings')}/embeddings"
        self._request = {"model": config.model} | ({"dimensions": config.dimensions} if config.dimensions else {})
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._http = httpx2.AsyncClient(headers=headers, timeout=config.timeout_seconds)

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        response = await self._post(texts)
        if not response.is_success:
            remedy = "Try again later." if _is_transient(response) else "Check `memory.embedder`, and its key."
            raise EmbedderError(
                f"The embedder's server answered {response.status_code}: {shorten(response.text, 300)} {remedy}",
                retryable=_is_transient(response),
            )
        try:
            answer = _Response.model_validate_json(response.content)
        except ValidationError:
            raise EmbedderError("The embedder's server did not answer with embeddings. Check its `base_url`.") from None
        return [each.embedding for each in sorted(answer.data, key=lambda each: each.index)]

    async def close(self) -> None:
        await self._http.aclose()

    async def _post(self, texts: Sequence[str]) -> httpx2.Response:
        waits = iter(_WAITS)
        while True:
            try:
                response = await self._http.post(self._url, json={**self._request, "input": texts})
            except httpx2.RequestError as error:
                cause = str(error) or type(error).__name__
                raise EmbedderError(f"The embedder's server does not answer ({cause}).", retryable=True) from error
            if not _is_transient(response) or (wait := next(waits, None)) is None:
                return response
            asked = response.headers.get("retry-after", "")
            await asyncio.sleep(min(int(asked), _LONGEST_WAIT) if asked.isdecimal() else wait)


def _is_transient(response: httpx2.Response) -> bool:
    return response.status_code in (408, 429) or response.status_code >= 500
