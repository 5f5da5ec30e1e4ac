"""Replays a recorded run against a project's definitions and strategies. No tool runs, and no server is needed."""

import asyncio
import gc
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Thread
from types import FrameType
from typing import TypeVar

from roundel.workflows.instance import WorkflowInstance
from roundel_contracts.activations import WorkflowDecision, WorkflowFault, WorkflowHistory
from roundel_contracts.base import Contract, Failure, Json
from roundel_contracts.configuration import PROVIDER_KEY_VARIABLES
from roundel_contracts.conversation import Prompt, ToolSpec
from roundel_contracts.definitions import Agent, Team
from roundel_contracts.events import run as e
from roundel_contracts.events.forks import RunForked
from roundel_contracts.models import ModelConfig
from roundel_contracts.problems import Refused
from roundel_contracts.views import StrategyView
from roundel_core.agent.conversation import History
from roundel_core.error_messages import invalid
from roundel_core.kernel.run import with_model
from roundel_core.kernel.workflow_state import WorkflowState
from roundel_core.strategies import FOR_EACH, STRATEGIES
from roundel_core.strategies.custom import Activation
from roundel_core.strategies.evaluation import strategy_timed_out
from roundel_core.strategies.team import JUDGE, StrategyDecision
from roundel_core.timeline.comparison import Recording, report_unreadable
from roundel_core.timeline.differences import Difference
from roundel_core.timeline.replayer import RecordedModel, Replayer, WorkflowReplay
from roundel_core.validation import check, parse
from roundel_core.validation.pins import pin, with_dependencies
from roundel_formats import exports
from roundel_models.attachments import with_contents
from roundel_models.own_models import with_cards
from roundel_models.pool import ModelExchange, ModelPool
from roundel_models.registry import card_of
from roundel_project.built_in import built_in_definitions, real_models
from roundel_project.configuration import load_configuration
from roundel_project.contexts import decision_context, model_choices, validation_context
from roundel_project.definitions import read_definitions
from roundel_project.findings import BadProject
from roundel_project.limits import LimitSettings
from roundel_project.strategies import load_strategies
from roundel_project.text import as_utf8
from roundel_project.tools import MissingDependency, load_tools
from roundel_project.workflows import add_workflows
from roundel_values.attachments import REFERENCE, AttachmentContent, AttachmentRef, BadAttachment, with_strings
from roundel_values.binary import with_references
from roundel_values.digits import decode
from roundel_values.scrubber import Scrubber

T = TypeVar("T")

_PINNED = ("target", "definitions", "versions", "strategies", "tools", "forked_from")


class Replayed(Contract):
    run: str
    events: int
    same: bool
    """True if nothing differs and no definition is missing."""
    difference: Difference | None
    missing: tuple[str, ...]
    """Stored definitions that the project lacks. They ran as they were recorded, and so were not tested."""

    def report(self) -> list[str]:
        remedy = "Name the project that has it, put it back, or remove this run."
        lines = [f"The project has no {name}, which the run used. {remedy}" for name in self.missing]
        if found := self.difference:
            how = "comes where there was none" if found.seq is None else f"differs (event {found.seq})"
            lines += [f"The {found.what} of {found.step} {how}:", *found.lines(("recorded", "now"))]
        return lines


@contextmanager
def _gc_paused() -> Iterator[None]:
    """Pause garbage collection. A log is many small objects with no cycles, which it would walk again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_gc_paused()
def recording_of(content: bytes) -> Recording:
    """Parse an export. Raises `Refused` if it is truncated, edited, erased or too new."""
    return _recording(exports.read(as_utf8(content)))


def _recording(export: exports.Export) -> Recording:
    return Recording(export.header.run, export.events(), History.of(export.header.history), export.header.incomplete)


class Project:
    """A project, read once for any number of replays. Reading imports its tools, to learn their schemas."""

    def __init__(self, folder: Path, stored: Mapping[str, Agent | Team] | None = None) -> None:
        """`stored` is a server's definitions, for those that the project lacks."""
        self._configuration = configuration = load_configuration(folder)
        tools, problems = load_tools(folder, pools=configuration.pools)
        self._tools = {name: tool.spec for name, tool in tools.items()}
        self._has_tools = (folder / "tools").is_dir()
        self._strategies = load_strategies(folder)
        found = read_definitions(folder)
        self._folder, self._workflows = folder.resolve(), add_workflows(found, folder)
        found.adapt(self._tools, model_choices(configuration.models))
        errors = [
            *found.errors,
            *self._strategies.findings,
            *(it for it in problems if not isinstance(it, MissingDependency)),
        ]
        self.definitions: dict[str, Agent | Team] = {}
        for source in found.sources:
            definition, flaws = parse(source.document.value)
            errors += source.locate(flaws)
            self.definitions |= {definition.name: definition} if definition else {}
        if errors:
            raise BadProject(errors)
        self._known = {**(stored or {}), **self.definitions}
        self._cards = {name: card_of(name, each) for name, each in configuration.models.items()}
        limits = LimitSettings.load()
        self._around, self._seconds = decision_context({}, limits, lambda *_: None), limits.strategy_seconds
        self._last_pinned: tuple[object, dict[str, Json]] = None, {}

    @_gc_paused()
    def replay(self, export: bytes, *, live_model: bool = False) -> Replayed:
        """Replay an exported run. Raises `Refused`, as `recording_of` does."""
        read = exports.read(as_utf8(export))
        with report_unreadable(recording := _recording(read)):
            return self._replay(recording, read.attachments, live_model)

    def _replay(self, recording: Recording, files: Mapping[str, bytes], live_model: bool) -> Replayed:
        start, models = recording.events[0].data, self._models(recording)
        assert isinstance(start, e.RunStarted)
        pinned = [list(models), *(getattr(start, key) for key in _PINNED)]
        if pinned != self._last_pinned[0]:  # The runs in a folder are mostly of the same thing.
            self._last_pinned = pinned, self._pinned(start, self._known, models)
        today = start.model_copy(update=self._last_pinned[1])
        if recording.events[1:] and isinstance(forked := recording.events[1].data, RunForked):
            today = with_model(today, forked.model)
        recorded = {name: RecordedModel(self._cards.get(name) or card_of(name, it), it) for name, it in models.items()}
        with ExitStack() as stack:
            ask = partial(_ask, stack.enter_context(asyncio.Runner()), self._pool(), files) if live_model else None
            workflows = WorkflowReplay(partial(self._activate, {}, stack), self._known)
            rerun = Replayer(recording, today, recorded, self._around, self._evaluate, ask, workflows)
            difference = rerun.first_difference()
        missing = tuple(name for name in start.versions if name not in self._known and name in today.definitions)
        same = difference is None and not missing
        return Replayed(
            run=recording.run, events=len(recording.events), same=same, difference=difference, missing=missing
        )

    def _evaluate(self, name: str, version: int, activation: Activation) -> StrategyDecision:
        work = partial(self._strategies.evaluate, name, version, activation)
        return _with_timeout(work, self._seconds, lambda _: strategy_timed_out(name, self._seconds))

    def _activate(
        self,
        live: dict[int, tuple[WorkflowInstance, WorkflowState]],
        stack: ExitStack,
        history: WorkflowHistory,
        code: WorkflowState,
    ) -> WorkflowDecision:
        assert history.start
        if (workflow := self._workflows.get(name := history.start.workflow)) is None:
            cause = Failure(
                code="workflow_changed", message=f"The project has no workflow {name}, or cannot import it."
            )
            return WorkflowDecision(mistake=WorkflowFault(cause=cause))
        if id(code) not in live:
            live[id(code)] = WorkflowInstance(workflow, history.start, self._folder), code
            stack.callback(_with_timeout, live[id(code)][0].drop, self._seconds, lambda _: None)
        instance = live[id(code)][0]

        def stuck(frame: FrameType | None) -> WorkflowDecision:
            instance.loop.stopped = True
            why = f"{instance.where(frame)} has run for {self._seconds:g} s with no step (ROUNDEL_STRATEGY_SECONDS)."
            return WorkflowDecision(mistake=WorkflowFault(cause=Failure(code="workflow_bug", message=why)))

        return with_cards(
            _with_timeout(partial(instance.activate, history), self._seconds, stuck), self._configuration.models
        )

    def _models(self, recording: Recording) -> dict[str, ModelConfig]:
        """The configured models, and those that only the recording names, as where no key is set."""
        models = dict(self._configuration.models)
        for event in recording.events:
            if type(asked := event.data) is e.ModelRequested and asked.settings and asked.model not in models:
                keys = asked.settings.model_dump(include={"provider", "model"})
                models[asked.model] = ModelConfig(**keys)
        return models

    def _pinned(
        self, start: e.RunStarted, known: Mapping[str, Agent | Team], models: dict[str, ModelConfig]
    ) -> dict[str, Json]:
        """What the run would pin if it started today. A definition given for the run alone stays as recorded."""
        ours = built_in_definitions(with_models="default" in real_models(models))
        kept = {
            name: each
            for name, each in start.definitions.items()
            if name != JUDGE.name and not (name in known if name in start.versions else name in ours)
        }
        elsewhere = start.target in kept and not self.definitions
        tools = {**(start.tools if elsewhere and not self._has_tools else _of_servers(start.tools)), **self._tools}
        configuration = self._configuration.model_copy(update={"models": models})
        around = validation_context(configuration, {**known, **kept}, tools, self._strategies.known | _as_pinned(start))
        used = with_dependencies(around.definitions[start.target], around)
        any_model = {
            *around.models,
            "default",
            *(it.model for it in start.definitions.values() if isinstance(it, Agent)),
        }
        if flaws := [it.under(each.name) for each in used for it in check(each, replace(around, models=any_model))]:
            raise invalid("invalid_definition", flaws)
        today = pin(_as_stored(used, start), around, start.versions)
        merged = {key: getattr(today, key) for key in ("definitions", "strategies", "tools")}
        if FOR_EACH not in start.strategies:
            merged["strategies"].pop(FOR_EACH, None)
        if start.forked_from:  # What it inherits may name any that it had.
            merged = {key: getattr(start, key) | value for key, value in merged.items()}
        return merged

    def _pool(self) -> ModelPool:
        names = (*self._configuration.secret_names(), *PROVIDER_KEY_VARIABLES)
        return ModelPool(self._configuration.models, Scrubber([os.environ.get(name) for name in names]))


def _with_timeout(work: Callable[[], T], seconds: float, late: Callable[[FrameType | None], T]) -> T:
    """Run `work` in a thread, which is abandoned on timeout. `late` then gets the frame at which it is stuck."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    (thread := Thread(target=run, daemon=True)).start()
    return outcome.result() if wait([outcome], seconds).done else late(sys._current_frames().get(thread.ident or 0))


def _as_stored(definitions: Sequence[Agent | Team], start: e.RunStarted) -> Sequence[Agent | Team]:
    """The definitions, with the run's own reference in place of each file that the recorded ones had too."""
    pinned = REFERENCE.finditer(b"".join(each.to_bytes() for each in start.definitions.values()).decode())
    if not (references := {found[4]: found[0] for found in pinned}):
        return definitions

    def reference_for(url: str) -> str | None:
        with suppress(BadAttachment):
            return references.get(AttachmentRef.to(AttachmentContent.from_url(url)).sha256)
        return None

    stored = partial(with_references, reference_of=reference_for)
    return [type(it).model_validate(with_strings(decode(it.to_bytes()), stored)) for it in definitions]


def _as_pinned(start: e.RunStarted) -> dict[str, StrategyView]:
    """The built-in strategies at the versions that a run pinned, so that an upgrade is no difference."""
    pinned = ((name, STRATEGIES.get(name, {}).get(version)) for name, version in start.strategies.items())
    return {name: found.about for name, found in pinned if found and name != FOR_EACH}


def _of_servers(tools: Mapping[str, ToolSpec]) -> dict[str, ToolSpec]:
    """The tools of MCP servers, plugins and other pools, which only a running Roundel can list."""
    return {name: spec for name, spec in tools.items() if "__" in name or spec.plugin or spec.pool}


def _ask(
    runner: asyncio.Runner, pool: ModelPool, files: Mapping[str, bytes], prompt: Prompt, seq: int
) -> e.ModelCompleted:
    exchange = ModelExchange(with_contents(prompt, files), seq, 0)
    outcome = runner.run(pool.call(exchange, exchange.pieces.append))
    if isinstance(outcome, e.ModelFailed):
        raise Refused(502, outcome.error.code, f"The live model gave no answer. {outcome.error.message}")
    return outcome
