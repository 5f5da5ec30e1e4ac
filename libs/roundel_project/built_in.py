"""The definitions that come with Roundel. A workspace's own definition of the same name takes the place of one."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

from roundel_contracts.definitions import Agent, Team, model_of
from roundel_contracts.entry_points import EntryPointGroup
from roundel_contracts.models import ModelConfig
from roundel_project.definitions import read_definitions


def real_models(models: Mapping[str, ModelConfig]) -> dict[str, ModelConfig]:
    """The models that are not scripted. A script is written for the project's agents, not for built-in ones."""
    return {name: model for name, model in models.items() if getattr(model, "provider", "") != "scripted"}


@cache
def built_in_definitions(*, with_models: bool) -> dict[str, Agent | Team]:
    """Read the folders that installed applications name, each laid out as a project.

    A folder's `with_models` subfolder is laid out the same way, and wins if the `default` model is a real one.
    """
    folders: list[Path] = [entry.load() for entry in entry_points(group=EntryPointGroup.DEFINITIONS)]
    folders += [folder / "with_models" for folder in folders if with_models]
    documents = [each for folder in folders if folder.is_dir() for each in read_definitions(folder).documents]
    return {each["name"]: model_of(each).model_validate(each) for each in documents}
