"""The definitions that come with Roundel. A workspace's own definition of the same name takes the place of one."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

from roundel_contracts.definitions import Agent, Team, model_of
from roundel_contracts.models import ModelConfig
from roundel_project.definitions import read_definitions

FOLDER = Path(__file__).with_name("bundled")
"""Laid out as a project is. So is its `with_models`, which wins wherever the `default` model is a real one."""


def real_models(models: Mapping[str, ModelConfig]) -> dict[str, ModelConfig]:
    """A script was written for the project's own agents, and would recite the same to ours."""
    return {name: model for name, model in models.items() if getattr(model, "provider", "") != "scripted"}


@cache
def built_in_definitions(*, with_models: bool) -> dict[str, Agent | Team]:
    folders = [FOLDER, *([FOLDER / "with_models"] if with_models else [])]
    documents = [each for folder in folders if folder.is_dir() for each in read_definitions(folder).documents]
    return {each["name"]: model_of(each).model_validate(each) for each in documents}
