import pytest

from roundel import ToolContext
from roundel_contracts.configuration import Configuration
from roundel_service.settings import Settings
from roundel_tools.pipeline.environment import ToolEnvironment
from tests.analyzers.repositories import write


@pytest.fixture
def root(tmp_path):
    return tmp_path / "my repository"


@pytest.fixture
def holding(root):
    """The context of a call whose file root holds these files."""

    def holding(files, rules=(), **sandbox):
        configuration = Configuration(sandbox=sandbox, permissions={"rules": rules})
        surroundings = ToolEnvironment(Settings(project=write(root, files)), configuration)
        return ToolContext("eff_1", "run_1", "a", "default", "ada", {}, surroundings)

    return holding
