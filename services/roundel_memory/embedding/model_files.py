"""Finds a model's files: in a folder, in Hugging Face's cache, or else on the hub."""

from collections.abc import Sequence
from pathlib import Path

import httpx2
from huggingface_hub import hf_hub_download, try_to_load_from_cache

from roundel_contracts.memory_settings import LocalModel
from roundel_memory.embedding.contract import EmbedderError
from roundel_values.json_values import shorten


def find_model_file(config: LocalModel, project: Path, names: Sequence[str]) -> Path:
    """Return the first of these files that the model has, downloading it if necessary. Blocks."""
    folder = project / Path(config.model).expanduser()
    if folder.is_dir():
        if found := next((folder / name for name in names if (folder / name).is_file()), None):
            return found
        raise EmbedderError(f"The folder {config.model} has no {' or '.join(names)}. Export the model to ONNX.")
    if config.model.startswith((".", "/", "~")):
        raise EmbedderError(f"There is no folder {config.model} where the memory service runs.")
    try:
        return _cached(config, names) or _downloaded(config, names)
    except (OSError, ValueError, httpx2.HTTPError) as error:
        cause = error.__cause__ or error
        raise EmbedderError(
            f"{names[0]} of {config.model} could not be had from Hugging Face ({shorten(str(cause), 200)}). "
            "Check the name, or download the model and name its folder.",
            retryable=isinstance(cause, httpx2.TransportError),
        ) from error


def _cached(config: LocalModel, names: Sequence[str]) -> Path | None:
    """Look in the cache without asking the hub, so that a downloaded model neither changes nor needs the network."""
    found = (try_to_load_from_cache(config.model, name, revision=config.revision) for name in names)
    return next((Path(each) for each in found if isinstance(each, str)), None)


def _downloaded(config: LocalModel, names: Sequence[str]) -> Path:
    try:
        return Path(hf_hub_download(config.model, names[0], revision=config.revision))
    except (OSError, httpx2.HTTPError):
        if len(names) == 1:
            raise
        return _downloaded(config, names[1:])
