import pytest

from roundel import ToolContext
from roundel_contracts.configuration import Configuration
from roundel_contracts.tool_calls import CallTool
from roundel_project.tools import load_tools
from roundel_service.settings import Settings
from roundel_tools.pipeline.environment import ToolEnvironment
from roundel_tools.pipeline.executor import ToolExecutor
from roundel_tools.pipeline.invocation import ToolInvocation, WorkerConfig
from roundel_values.scrubber import Scrubber

ALLOW_ALL = {"tools": {"*": "allow"}}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def context(root):
    """A context for calling a tool's function directly, as a test must that cancels it midway."""

    def context(**configured):
        environment = ToolEnvironment(Settings(project=root), Configuration(**configured))
        return ToolContext("eff_1", "run_1", "a", "default", "ada", {}, environment)

    return context


@pytest.fixture
def use(root):
    """Takes a call of a built-in tool, by name, or of a given one through the pipeline."""
    executor = ToolExecutor(4)

    async def use(tool, arguments, permissions=ALLOW_ALL, cancelled=(), configured=None, **fields):
        settings = Settings(project=root, max_result_bytes=1_000_000)
        configuration = Configuration(permissions=permissions, **configured or {})
        tools = load_tools(root)[0] | ({} if isinstance(tool, str) else {tool.spec.name: tool})
        environment = ToolEnvironment(settings, configuration)
        config = WorkerConfig(tools, configuration.permissions, environment, Scrubber(["s3cret"]), settings, executor)
        name = tool if isinstance(tool, str) else tool.spec.name
        usual = {
            "run": "run_1",
            "request_seq": 1,
            "effect": "eff_1",
            "key": "eff_1",
            "step": "a",
            "pinned_effect": "write",
            "epoch": 0,
        }
        usual |= {"started_by": "ada", "metadata": {}, "workspace": "default", "traceparent": ""}
        invocation = ToolInvocation(CallTool(**usual | fields, tool=name, arguments=arguments), config)
        if early := invocation.admit(cancelled):
            return early
        assert await invocation.execute()
        return invocation.result()

    yield use
    executor.close()
