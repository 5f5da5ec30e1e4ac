"""The one module of this simulation that knows the core."""

from types import SimpleNamespace

from roundel_contracts.conversation import ToolSpec
from roundel_contracts.events import Event, decode
from roundel_contracts.history import NewFork
from roundel_core import review_policies, tool_calls
from roundel_core.agent.conversation import History
from roundel_core.effects import activation, tool
from roundel_core.kernel import inputs, write_gate
from roundel_core.kernel.inputs import DecisionContext
from roundel_core.kernel.ledger import CallState, Relatives, result_hash
from roundel_core.kernel.run import RunState
from roundel_core.run import advance, decide, evolve, fold
from roundel_core.steps import edits
from roundel_core.strategies import BUILT_IN, graph
from roundel_core.strategies.custom import evaluate
from roundel_core.timeline import forks, retries
from roundel_core.validation import ValidationContext, check_all
from roundel_core.validation.pins import pin
from tests.core.story import OWN_TOOLS, models
from tests.simulation.gate import shop
from tests.simulation.gate.strategies import USERS

SPECS = {
    name: ToolSpec(
        name=name,
        description="",
        parameters=shop.PARAMETERS,
        effect=effect,
        repeat_writes=name in shop.MEANT_TO_REPEAT,
        plugin=name.rpartition(".")[0] or None,
    )
    for name, effect in shop.EFFECTS.items()
}
CONTEXT = DecisionContext(models())
_STRATEGIES = BUILT_IN | {name: each.about for name, each in USERS.items()}
_WORKSPACE = ValidationContext({}, SPECS | OWN_TOOLS, ("default",), strategies=_STRATEGIES)

Answered, Cancel, Wake = inputs.Answered, inputs.Cancel, inputs.Wake
call_digest, call_identity = tool_calls.call_digest, tool_calls.call_identity
with_verdict = review_policies.with_verdict

SEAMS = SimpleNamespace(
    write_gate=write_gate,
    edits=edits,
    decide=decide,
    fold=fold,
    graph=graph,
    CallState=CallState,
    RunState=RunState,
)
"""The parts of the core in which tests plant bugs."""


def pinned(documents):
    """The start of a run of the first document. All of them must pass the product's validation."""
    checked = check_all(documents, _WORKSPACE)
    flaws = [flaw for _, flaws in checked for flaw in flaws]
    assert not flaws, f"the generator wrote an invalid definition: {flaws}"
    return pin([definition for definition, _ in checked], _WORKSPACE, {})


def start(started, by):
    return inputs.Start(started, by, History())


class HostedRun:
    """A run as the orchestrator holds it: its stored events, and their fold until a crash loses that."""

    def __init__(self, id):
        self.id, self.stored, self._folded = id, [], None

    def crash(self):
        self._folded = None

    def events(self):
        return [
            Event(decode(type, version, payload), step, actor, seq, time)
            for type, version, payload, step, actor, seq, time in self.stored
        ]

    @property
    def state(self):
        if self._folded is None:
            self._folded = RunState(self.id, history=History())
            for event in self.events():
                evolve(self._folded, event)
        return self._folded

    @property
    def wake_at(self):
        return self.state.wake_at

    def advance(self, input, now, relatives, forks):
        """Commits what the input leads to. `relatives` are the rest of its lineage, and `forks` of its original."""
        calls = (call for each in relatives for call in each.state.ledger.calls_of(each.id))
        requesters = (name for each in relatives for name in each.state.requesters)
        endings = {result_hash(each.state.start, each.state.end): each.id for each in forks if each.state.end}
        shared = (effect for each in relatives for effect in each.state.ledger.shared_by(each.id))
        self.state.relatives = Relatives(calls, requesters, endings, shared)
        events = advance(self.state, input, now, CONTEXT)
        self.stored += [
            (it.data.TYPE, it.data.VERSION, it.data.to_bytes(), it.step, it.actor, it.seq, it.time) for it in events
        ]
        return events

    def tool_call(self, seq):
        """What a worker gets for a request, unless that was closed in the commit that made it."""
        if (effect := self.state.effects.get(seq)) is None:
            return None
        return tool.work_for(self.state, effect.step, effect.call, workspace="default", traceparent="", epoch=0)

    def strategy_answer(self, seq):
        if (effect := self.state.effects.get(seq)) is None:
            return None
        name, _, seen = activation.work_for(self.state, effect.step, CONTEXT)
        return Answered(seq, evaluate(USERS[name].function, seen))

    def fork(self, at, by, *, repeat_writes):
        events = self.events()
        return forks.fork(self.id, events, History(), NewFork(at=at, repeat_writes=repeat_writes), events[0].data, by)

    def retry(self, by):
        events = self.events()
        return retries.retry(self.id, events, History(), None, events[0].data.model_copy(update={"thread": None}), by)
