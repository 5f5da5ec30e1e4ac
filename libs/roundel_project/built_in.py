"""The definitions that come with Roundel. A workspace's own definition of the same name takes the place of one."""

from functools import cache
from pathlib import Path

from roundel_contracts.definitions import Agent, Team, model_of
from roundel_project.definitions import read_definitions

FOLDER = Path(__file__).with_name("bundled")
"""Laid out as a project is. So is its `with_models`, which wins wherever a model is configured."""


@cache
def built_in_definitions(*, with_models: bool) -> dict[str, Agent | Team]:
    folders = [FOLDER, *([FOLDER / "with_models"] if with_models else [])]
    documents = [each for folder in folders if folder.is_dir() for each in read_definitions(folder).documents]
    return {each["name"]: model_of(each).model_validate(each) for each in documents}
