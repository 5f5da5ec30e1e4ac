"""Models that run in this process, on ONNX Runtime, from Hugging Face or from a folder."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from roundel_contracts.memory_settings import EmbedderConfig, LocalModel
from roundel_memory.embedding.contract import EmbedderError
from roundel_memory.embedding.model_files import find_model_file

Vector = NDArray[np.float32]

_MAX_CHARS_PER_TOKEN = 16
"""An upper bound on characters per token, so that cutting a long text before it is tokenized loses nothing."""


class _OnnxModel:
    """An ONNX model.

    It runs one text at a time: padding gains nothing on a CPU, and a query need not wait for a batch.
    """

    def __init__(self, config: LocalModel, project: Path) -> None:
        self._name, self._longest = config.model, config.max_tokens
        network = find_model_file(config, project, [config.file] if config.file else ["onnx/model.onnx", "model.onnx"])
        vocabulary = find_model_file(config, project, ["tokenizer.json"])
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # The cores are shared.
        try:
            self._tokenizer = Tokenizer.from_file(str(vocabulary)).compile()
            self._session = onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # Neither library has a base class of its own.
            raise EmbedderError(f"The model {self._name} cannot be loaded: {error}. Fetch it again.") from error
        self._inputs = {each.name for each in self._session.get_inputs()}
        self._thread = ThreadPoolExecutor(1, "roundel-model")

    async def _each(self, inputs: Sequence[Sequence[str]], read: Callable[[Vector], Any]) -> list[Any]:
        loop = asyncio.get_running_loop()
        return [read(await loop.run_in_executor(self._thread, self._run, texts)) for texts in inputs]

    def _run(self, texts: Sequence[str]) -> Vector:
        """Run the model on one text, or on a query and a passage."""
        cut = [text[: self._longest * _MAX_CHARS_PER_TOKEN] for text in texts]
        tokens = self._tokenizer.encode(
            cut if len(cut) > 1 else cut[0], padding=None, truncation=Truncation(self._longest)
        )
        known = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        given = {name: np.array([row], np.int64) for name, row in known.items() if name in self._inputs}
        try:
            output: Vector = self._session.run(None, given)[0][0]
        except Exception as error:
            raise EmbedderError(f"The model {self._name} failed: {error}. Check its `max_tokens`.") from error
        return output


class LocalEmbedder(_OnnxModel):
    def __init__(self, config: EmbedderConfig, project: Path) -> None:
        super().__init__(config, project)
        self._pooling = config.pooling

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        return await self._each([(text,) for text in texts], self._pooled)

    def _pooled(self, output: Vector) -> Any:
        if output.ndim == 1:  # The network pools by itself.
            return output.tolist()
        return (output[0] if self._pooling == "cls" else output.mean(axis=0)).tolist()


class CrossEncoder(_OnnxModel):
    async def score(self, query: str, texts: Sequence[str]) -> list[float]:
        return await self._each([(query, text) for text in texts], self._probability)

    def _probability(self, logits: Vector) -> float:
        if logits.shape not in ((1,), (2,)):
            raise EmbedderError(f"{self._name} is no cross-encoder: it gives no score. Check `memory.reranker`.")
        odds = float(logits[0] if len(logits) == 1 else logits[1] - logits[0])
        return float(0.5 + np.tanh(odds / 2) / 2)
