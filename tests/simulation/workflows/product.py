"""The product's part of this simulation: the deciders, the orchestrator's activations and the workers' hosts.

All are the real ones. Only what they are wired to is made up here: the bus, the registry and the store of definitions.
"""

from contextlib import contextmanager
from functools import cache
from pathlib import Path
from secrets import token_hex
from types import SimpleNamespace
from unittest.mock import AsyncMock, patch

from roundel.workflows import Workflow, instance
from roundel_contracts.conversation import ToolSpec, compensation_of
from roundel_contracts.events.run import RunStarted
from roundel_contracts.requests.workflows import ActivationReply
from roundel_core.effects import activation
from roundel_core.kernel import ledger
from roundel_core.steps import compensation
from roundel_core.strategies import BUILT_IN
from roundel_core.validation import ValidationContext, check_all
from roundel_core.validation.pins import pin, with_dependencies
from roundel_orchestrator.effects import workflows
from roundel_orchestrator.effects.dispatcher import Dispatch
from roundel_tools.child import workflow_host
from roundel_tools.pipeline.executor import ToolExecutor
from roundel_tools.processes.workflows import continue_after
from roundel_values.backoff import Backoff
from roundel_values.scrubber import Scrubber
from tests.simulation.workflows.programs import READ, UNDOABLE, WRITES

SEAMS = SimpleNamespace(compensation=compensation, Ledger=ledger.Ledger, Instance=instance.WorkflowInstance)
"""The parts of the product in which tests plant bugs."""

_PARAMETERS = {"type": "object", "properties": {"at": {"type": "string"}, "who": {"type": "string"}}}
SPECS = {
    name: ToolSpec(name=name, description="", parameters=_PARAMETERS, effect="read" if name == READ else "write")
    for name in (*WRITES, READ)
}
SPECS |= {
    compensation_of(name): SPECS[name].model_copy(
        update={"name": compensation_of(name), "compensates": True, "parameters": {}}
    )
    for name in UNDOABLE
}


@contextmanager
def without_delays():
    """A refused activation is sent again at once, and any coroutine counts as idle."""
    with patch.object(workflows, "_RETRIES", Backoff(0, 0)), patch.object(workflow_host, "IDLE_SECONDS", -1):
        yield


class Project:
    """Stands in for a worker's registry, and for the orchestrator's `DefinitionPinner`."""

    code_version, workflow_findings = "1", ()

    def __init__(self, file: Path, teams):
        self.folder, names = file.parent, {}
        exec(compile(file.read_text(), file, "exec"), names)
        self.workflows = {name: each for name, each in names.items() if isinstance(each, Workflow)}
        documents = [*teams, *(each.document(file.name) for each in self.workflows.values())]
        checked = check_all(documents, ValidationContext({}, SPECS, ("default",), strategies=BUILT_IN))
        flaws = [flaw for _, flaws in checked for flaw in flaws]
        assert not flaws, f"the generator wrote an invalid definition: {flaws}"
        self._known = ValidationContext({it.name: it for it, _ in checked}, SPECS, ("default",), strategies=BUILT_IN)

    def start_of(self, name):
        return pin(with_dependencies(self._known.definitions[name], self._known), self._known, {})

    async def pins_of(self, workspace, new):
        return self.start_of(new.target)

    async def tool(self, workspace, name):
        tools = {each: SPECS[each] for each in (name, compensation_of(name)) if each in SPECS}
        return RunStarted(target=name, definitions={}, tools=tools)

    def config_for(self, tool):
        return SimpleNamespace(scrubber=Scrubber(()))


@cache
def _shared_threads():
    """An executor keeps its loop's files open until the process ends, and a long run has thousands of workers."""
    return ToolExecutor(128)


class Worker:
    def __init__(self, project):
        limits = {"strategy_seconds": 120, "tool_seconds": 120, "max_result_bytes": 10_000, "max_depth": 10}
        limits["max_values"] = 10_000
        limits |= {"max_fan_out": 1000, "max_body_bytes": 10_000}
        project.setup = SimpleNamespace(settings=SimpleNamespace(project=project.folder, **limits), scrubber=None)
        with patch.object(workflow_host, "ToolExecutor", lambda _: _shared_threads()):
            self._host = workflow_host.WorkflowHost(project, _shared_threads(), None, None)
        self.id = token_hex(8)

    async def activate(self, request):
        return ActivationReply(worker=self.id, decision=await self._host.activate(request))

    async def continued(self, call, output, seconds):
        return await continue_after(call, output, seconds, self._host.run_ahead)

    def times_given(self, key):
        """The times of the endings that a coroutine has had."""
        return {ending.at for ending in live.instance._ended} if (live := self._host._live.get(key)) else set()

    async def drop_coroutines(self):
        await self._host.drop_idle()
        await self._host._tasks.finish(120)


class Orchestrator:
    """What an orchestrator remembers of where the coroutines are. `ask` takes a request to a worker."""

    def __init__(self, project, ask):
        runtime = SimpleNamespace(asker=SimpleNamespace(ask=ask), configuration=SimpleNamespace(pools=()))
        self._activations = workflows.WorkflowActivations(
            runtime, project, None, None, SimpleNamespace(put_back=AsyncMock())
        )

    def activation(self, run, seq):
        """A coroutine that gives the answer to a request, unless that was closed in the commit that made it."""
        if (effect := run.effects.get(seq)) is None:
            return None
        started = []
        dispatch = Dispatch(run.id, seq, 0, "default", "", effect, False, lambda _, work: started.append(work))
        self._activations.send(dispatch, run, *activation.code_for(run, effect.step))
        return started[0]

    def continuation(self, run, seq, now):
        dispatch = Dispatch(run.id, seq, 0, "default", "", run.effects[seq], False, None)
        with patch.object(workflows, "now", lambda: now):
            return self._activations.continuation(dispatch, run)

    def follow_up(self, continued):
        return self._activations.follow_up(continued)
