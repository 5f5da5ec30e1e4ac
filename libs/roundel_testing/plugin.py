"""The pytest plugin: each exported run in a folder is a test, and the fixture `roundel` is a running Roundel.

pytest loads this wherever Roundel is installed, so all else is imported only when it is used.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from roundel_testing.dev_server import Roundel
    from roundel_testing.replay import Project

_RUNS = "tests/runs"
_PROJECT: "pytest.StashKey[Project]" = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("roundel_project", "The Roundel project folder, from the root folder.", default=".")
    parser.addini("roundel_runs", "The folders of exported runs to replay.", type="args", default=[_RUNS])
    parser.addoption("--roundel-live-model", action="store_true", help="Replay runs with the real model.")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    config = parent.config
    if file_path.suffix.lower() == ".jsonl":
        folders = [(_root(config) / each).resolve() for each in config.getini("roundel_runs")]
        if any(map(file_path.resolve().is_relative_to, folders)):
            return ExportedRun.from_parent(parent, path=file_path)
    return None


class ExportedRun(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield ReplayTest.from_parent(self, name="replay")


class ReplayTest(pytest.Item):
    def runtest(self) -> None:
        if problem := self._problem():
            pytest.fail(problem, pytrace=False)

    def reportinfo(self) -> tuple[Any, None, str]:
        return self.path, None, f"replay of {self.path.name}"

    def _problem(self) -> str:
        from roundel_contracts.problems import Refused
        from roundel_project.findings import BadProject
        from roundel_testing.replay import Project

        stash, folder = self.config.stash, _project(self.config)
        try:
            project = stash[_PROJECT] = stash.get(_PROJECT, None) or Project(folder)
            live = self.config.getoption("roundel_live_model")
            replayed = project.replay(self.path.read_bytes(), live_model=live)
        except (Refused, BadProject) as error:
            return str(error)
        return "\n".join(replayed.report())


@pytest.fixture(scope="session")
def _roundel_for_all(pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory) -> Iterator["Roundel"]:
    from roundel_testing.dev_server import run_project

    with run_project(_project(pytestconfig), tmp_path_factory.mktemp("roundel")) as roundel:
        yield roundel


@pytest.fixture
def roundel(_roundel_for_all: "Roundel") -> Iterator["Roundel"]:
    """The project on a running Roundel, with a scripted model in the place of every model. Its tools are real."""
    yield _roundel_for_all
    if problems := _roundel_for_all.finish():
        pytest.fail("\n".join(problems), pytrace=False)


def _project(config: pytest.Config) -> Path:
    return _root(config) / str(config.getini("roundel_project"))


def _root(config: pytest.Config) -> Path:
    """The project that the tests are in, unless the settings name folders. pytest's root may be above or below it."""
    if config.inipath and (config.getini("roundel_project"), config.getini("roundel_runs")) != (".", [_RUNS]):
        return config.rootpath
    tests = (config.invocation_params.dir / next(iter(config.args), "").partition("::")[0]).resolve()
    folders = [each for start in (tests, config.invocation_params.dir) for each in (start, *start.parents)]
    return next((each for each in folders if (each / "roundel.yaml").is_file()), config.rootpath)
