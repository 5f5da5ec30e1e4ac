"""The stages of a tool call: discover, validate, authorize, check_cancel, execute, format.

A stage that fails gives the call's answer.
"""

import asyncio
import inspect
import traceback
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from functools import partial
from math import inf
from time import perf_counter
from typing import Any

import structlog
from pydantic import BaseModel, ValidationError

from roundel.tools import NOT_DONE, UNKNOWN, Tool, ToolContext, ToolError, UnknownOutcome
from roundel_contracts.base import Failure, Json
from roundel_contracts.configuration import Permissions
from roundel_contracts.conversation import Stage, StageName
from roundel_contracts.policies import Policy
from roundel_contracts.tool_calls import Allowed, Answer, CallTool, Errored, NeedsApproval, OutcomeUnknown, Returned
from roundel_core.error_messages import unknown
from roundel_core.tool_calls import call_digest, truncate
from roundel_service.settings import Settings
from roundel_tools.pipeline import results
from roundel_tools.pipeline.arguments import as_json, describe_errors, for_approval, has_unseen_defaults, identity_of
from roundel_tools.pipeline.environment import ToolEnvironment
from roundel_tools.pipeline.executor import CallNotStarted, ToolExecution, ToolExecutor
from roundel_tools.pipeline.permissions import judge
from roundel_values.attachments import with_data_urls, with_reference, with_strings
from roundel_values.binary import without_base64
from roundel_values.json_values import BadValue, clean_text, shorten
from roundel_values.redaction import ValueRedactor, with_placeholders, with_values
from roundel_values.scrubber import Scrubber

PREVIEW_SECONDS = 5

_MESSAGE_CHARS = 4000
_TRACE_CHARS = 20_000
_PREVIEW_CHARS = 50_000

logger = structlog.get_logger()


class CallFailed(Exception):
    """Fails a call with a code of its own."""

    def __init__(self, code: str, message: str, *, retryable: bool) -> None:
        super().__init__(message)
        self.code, self.retryable = code, retryable


@dataclass(frozen=True)
class WorkerConfig:
    """The tools, permissions and settings under which calls run. It is replaced whole when the project changes."""

    tools: Mapping[str, Tool[..., Any]]
    permissions: Permissions
    environment: ToolEnvironment
    scrubber: Scrubber
    settings: Settings
    executor: ToolExecutor


class ToolInvocation:
    """One tool call on its way through the stages."""

    def __init__(self, call: CallTool, config: WorkerConfig, missing: CallFailed | None = None) -> None:
        """`missing` says why the configuration lacks the tool."""
        self.call = call
        self.context = ToolContext(
            call.key, call.run, call.step, call.workspace, call.started_by, call.metadata, config.environment
        )
        self.tool = config.tools.get(call.tool)
        self.execution: ToolExecution | None = None
        self.policy: Policy | None = None
        self.grant: str | None = None
        """The id of a grant that covers what this call would ask."""
        self.needs_person = False
        """True if the call asks whatever a rule or a grant says: for the write gate, or for a default unseen."""
        self.stages: list[Stage] = []
        self.data_urls: dict[str, str] = {}
        """The `data:` URL that the tool gets for each attachment. Rules and reviewers see the reference."""
        self.revealed: dict[str, str] = {}
        """The value of each placeholder that the tool takes. The gate, rules and reviewers see the placeholder."""
        self.bad_reference: str | None = None
        """The reason why an attachment or a placeholder in the arguments cannot be loaded."""
        self._config = config
        self._sent = call.arguments
        self._missing = missing
        self._arguments: BaseModel | None = None
        self._revealed_arguments: BaseModel | None = None
        self._identity: str | None = None
        self._stage_began = perf_counter()

    @property
    def repeatable(self) -> bool:
        return self.call.pinned_effect != "write" and (self.tool is None or self.tool.spec.effect != "write")

    @property
    def doubtful(self) -> bool:
        """Whether this is a write that may have run already, in a part of the log that a restore has lost."""
        return self.call.doubtful and not self.repeatable

    @property
    def has_resource(self) -> bool:
        return bool(self.tool and self.tool.resource)

    @property
    def seconds(self) -> float:
        return (self.tool and self.tool.timeout_seconds) or self._config.settings.tool_seconds

    @property
    def timeout_message(self) -> str:
        limit = "its `timeout_seconds`" if self.tool and self.tool.timeout_seconds else "ROUNDEL_TOOL_SECONDS"
        return f"It took longer than {self.seconds:g} s ({limit})."

    def admit(self, cancelled: Container[str]) -> Answer | None:
        """Run the four stages before execution. Return the call's answer, or None if it may be executed."""
        return self._discover() or self._validate() or self._authorize() or self._check_cancel(cancelled)

    async def check(self, cancelled: Container[str]) -> Answer | None:
        """Run `admit` in the process that has the tool."""
        return self.admit(cancelled)

    async def read(self, cancelled: Container[str]) -> Answer:
        """Run all the stages of a read."""
        return self.admit(cancelled) or (self.result() if await self.execute() else self.timed_out())

    async def preview(self) -> str | None:
        """Return the text that the tool shows a reviewer. A preview that fails never stops the review."""
        if self.tool is None or self.tool.previewer is None:
            return None
        execution = self._start(*self.tool.previewer, inf)
        if not await execution.wait(PREVIEW_SECONDS):
            execution.cancel()
            return "No preview: it took too long."
        text = f"No preview: {results.message_of(execution.error)}" if execution.error else execution.result
        return self._scrubbed(text, _PREVIEW_CHARS) if isinstance(text, str) else None

    async def resource(self) -> str | Answer | None:
        """Return the name of the resource that the call must lock, if any, or the call's failure to name it."""
        assert self.tool and self.tool.resource
        find = self.tool.resource

        def name() -> str | None:
            found = find(self._named_arguments(), self.context)
            if inspect.iscoroutine(found):
                found.close()
                raise TypeError("A resource function cannot be async. Use a plain function.")
            return None if found is None else str(found)

        execution = self._config.executor.start(name, {}, inf)
        if not await execution.wait(self.seconds):
            return self.fail(
                "execute", "tool_timeout", f"Its resource was not named. {self.timeout_message}", retryable=True
            )
        return execution.result if execution.error is None else self._raised(execution.error)

    async def execute(self, start_by: float = inf) -> bool:
        """Run the function, and return whether it ended before its timeout.

        If not, it is told to stop, and may yet end.
        """
        if not (ended := await self.begin(start_by).wait(self.seconds)):
            self.request_stop(timed_out=True, at_once=False)
        return ended

    def begin(self, start_by: float) -> ToolExecution:
        assert self.tool
        self._stage_began = perf_counter()
        self.execution = self._start(self.tool.function, self.tool.context_parameter, start_by)
        return self.execution

    def request_stop(self, *, timed_out: bool, at_once: bool) -> None:
        """Set `ctx.cancelled`.

        With `at_once`, the execution also counts as ended, and an async function is cancelled.
        """
        self.context.cancelled = True
        if self.tool and self.execution and timed_out:
            self.execution.forbid()
            self.tool.on_timeout(self.context)
            self._config.executor.loops.check()
        if self.execution and at_once:
            self.execution.cancel()

    def timed_out(self) -> Answer:
        self.request_stop(timed_out=False, at_once=True)
        return self.fail("execute", "tool_timeout", self.timeout_message, retryable=True)

    def release(self) -> None:
        """Give up the process that the call has, if any. It is given one again if it needs one."""

    def result(self) -> Answer:
        """The answer for an execution that has ended."""
        assert self.execution
        error = self.execution.error
        if error is None:
            self._record_stage("execute", "ok")
            return self._format(self.execution.result)
        if isinstance(error, UnknownOutcome) and not self.repeatable:
            reason = self._scrubbed(results.message_of(error) or "The tool could not tell.")
            return OutcomeUnknown(reason=reason, stages=tuple(self.stages))
        return self._raised(error)

    async def reconcile(self) -> Answer | bool:
        """Run the `reconcile` hook.

        Return the result, True if the call certainly had no effect, or False if unknown.
        """
        if self.tool is None or self.tool.reconciler is None or self._arguments is None:
            return False
        execution = self._start(self.tool.reconciler, self.tool.reconciler_context_parameter, inf)
        if not await execution.wait(self.seconds):
            execution.cancel()
        if execution.error:
            logger.warning("reconcile_failed", tool=self.call.tool, exception=self._trace_of(execution.error))
        if (found := execution.result) is None or found is UNKNOWN or found is NOT_DONE:
            return found is NOT_DONE  # A hook that forgot to return anything has confirmed nothing.
        self._record_stage("execute", "skipped")
        return self._format(found)

    def fail(self, stage: StageName, code: str, message: str, *, retryable: bool = False) -> Errored:
        message = without_base64(self._scrubbed(message))
        self._record_stage(stage, "failed")
        self.stages[-1]["error"] = shorten(message, 200)
        return Errored(error=Failure(code=code, message=message, retryable=retryable), stages=tuple(self.stages))

    def _discover(self) -> Answer | None:
        if missing := self._missing:
            return self.fail("discover", missing.code, str(missing), retryable=missing.retryable)
        if self.tool is None:
            why = "The call did not run: its tool was renamed or removed after this run began."
            return self.fail("discover", "unknown_tool", f"{why} {unknown('tool', self.call.tool, self._config.tools)}")
        if self.call.pinned_effect == "read" and self.tool.spec.effect != "read":
            message = f"{self.call.tool} only read when this run began, and now it writes. Start a new run."
            return self.fail("discover", "tool_changed", message)
        return self._record_stage("discover", "ok")

    def _validate(self) -> Answer | None:
        assert self.tool
        if not isinstance(self.call.arguments, dict):
            message = f"The arguments must be a JSON object, not {shorten(repr(self.call.arguments), 200)}."
            return self.fail("validate", "invalid_arguments", message)
        if self.bad_reference:
            return self.fail("validate", "invalid_arguments", self.bad_reference)
        if self.data_urls:
            self._sent = with_data_urls(self.call.arguments, self.data_urls)
        try:
            self._arguments = self.tool.arguments.model_validate(self._sent)
            if self.revealed:
                given = with_values(self._sent, self.tool.spec.reveals, self.revealed)
                self._revealed_arguments = self.tool.arguments.model_validate(given)
            if self.call.pinned_effect != "read":
                self._identity = identity_of(self.tool.spec, self._arguments, self._sent)
            self.needs_person = self.call.must_ask or (
                self.call.approval is not None and has_unseen_defaults(self.tool.arguments, self._sent)
            )
        except ValidationError as error:
            message = describe_errors(error, self.tool, approved=self.call.approval is not None)
            return self.fail("validate", "invalid_arguments", message)
        except (Exception, SystemExit) as error:  # From a validator of the user's.
            return self.fail("validate", "invalid_arguments", f"{type(error).__name__}: {results.message_of(error)}")
        self._record_stage("validate", "ok")
        if not self.call.rejected:
            return None
        spellings = {as_written: self._identity_of(it) or as_written for as_written, it in self.call.rejected.items()}
        return Allowed(identity=self._identity, spellings=spellings, stages=tuple(self.stages))

    def _identity_of(self, arguments: Json) -> str | None:
        """Return the identity of another call of this tool, or None if the tool would refuse its arguments."""
        assert self.tool
        try:
            return identity_of(self.tool.spec, self.tool.arguments.model_validate(arguments), arguments)
        except (Exception, SystemExit):  # From a validator of the user's, too.
            return None

    def _authorize(self) -> Answer | None:
        assert self.tool and self._arguments
        call, permissions = self.call, self._config.permissions
        try:
            seen = self._with_references(as_json(self._arguments)) if permissions.rules else {}
            action, policy, rules = judge(permissions, self.tool.spec, self._normalize_paths(seen))
            self.policy = policy if action == "ask" else None
        except ToolError as error:
            return self.fail("authorize", "tool_error", str(error))
        except (TimeoutError, ValueError) as error:
            return self.fail("authorize", "denied", f"The permission rules could not be applied: {error}.")
        if action == "deny":
            return self.fail("authorize", "denied", f"The operator does not permit this call of {call.tool}.")
        approval = call.approval
        approved = (
            approval and approval.digest == call_digest(call.tool, call.arguments) and approval.policy.covers(policy)
        )
        if self.needs_person or (action == "ask" and not approved and not self.grant):
            self._record_stage("authorize", "ask")
            given, defaults = for_approval(self._arguments, self._sent)
            return NeedsApproval(
                arguments=self._with_references(given),
                defaults=defaults,
                policy=policy,
                rules=rules,
                identity=self._identity,
                stages=tuple(self.stages),
            )
        self._record_stage("authorize", "ok")
        if self.grant:
            self.stages[-1]["grant"] = self.grant
        misjudged = None not in (call.identity, self._identity) and call.identity != self._identity
        return Allowed(identity=self._identity, stages=tuple(self.stages)) if call.check_only or misjudged else None

    def _normalize_paths(self, arguments: dict[str, Json]) -> dict[str, Json]:
        """Normalize path arguments for the rules. A forbidden path is refused now, before anyone is asked."""
        assert self.tool and self._arguments
        for name in self.tool.paths:
            path = self.context.path(self._named_arguments()[name], write=self.tool.spec.effect != "read")
            arguments = arguments | {name: path.relative_to(self.context.path(".")).as_posix()}
        return arguments

    def _check_cancel(self, cancelled: Container[str]) -> Answer | None:
        if self.call.effect in cancelled:
            return self.fail("check_cancel", "cancelled", "The call was stopped before it began.")
        return self._record_stage("check_cancel", "ok")

    def _raised(self, error: BaseException) -> Answer:
        if isinstance(error, CallFailed):
            return self.fail("execute", error.code, str(error), retryable=error.retryable)
        if isinstance(error, CallNotStarted):
            return self.fail("execute", "worker_busy", str(error), retryable=True)
        # For anything but a read, "cancelled" would say that it never began.
        if isinstance(error, asyncio.CancelledError) and self.call.pinned_effect == "read":
            return self.fail("execute", "cancelled", "The call was cancelled.")
        if isinstance(error, ToolError | UnknownOutcome):
            return self.fail("execute", "tool_error", results.message_of(error), retryable=True)
        logger.warning("tool_raised", tool=self.call.tool, exception=self._trace_of(error))
        return self.fail(
            "execute", "tool_error", f"{type(error).__name__}: {results.message_of(error)}", retryable=True
        )

    def _trace_of(self, error: BaseException) -> str:
        trace = self._scrubbed("".join(traceback.format_exception(error)), _TRACE_CHARS)
        return ValueRedactor(self._config.environment.configuration.redact).masked(trace)

    def _format(self, result: object) -> Answer:
        settings, scrubber = self._config.settings, self._config.scrubber
        try:
            value, excerpt = results.formatted(
                result, scrubber, settings.max_result_bytes, settings.max_depth, settings.max_values
            )
        except BadValue as error:
            done = "" if self.call.pinned_effect == "read" else " What it changed stands, so do not make it again."
            return self.fail("format", "bad_result", f"The call ran, but its result cannot be kept: {error}.{done}")
        self._record_stage("format", "ok")
        return Returned(result=value, excerpt=excerpt, stages=tuple(self.stages))

    def _start(self, function: Callable[..., Any], context: str | None, start_by: float) -> ToolExecution:
        arguments = self._named_arguments()
        if context:
            arguments[context] = self.context
        return self._config.executor.start(function, arguments, start_by)

    def _named_arguments(self) -> dict[str, Any]:
        assert self.tool and self._arguments
        return dict(
            zip(self.tool.parameter_names, vars(self._revealed_arguments or self._arguments).values(), strict=True)
        )

    def _with_references(self, value: Json) -> Json:
        for reference, url in self.data_urls.items():
            value = with_strings(value, partial(with_reference, url=url, reference=reference))
        return value

    def _scrubbed(self, text: str, limit: int = _MESSAGE_CHARS) -> str:
        """Remove secrets from a text, and only then truncate it, since half of a secret would not be found."""
        text = clean_text(self._config.scrubber.text(with_placeholders(self._with_references(text), self.revealed)))
        return truncate(
            ValueRedactor(self._config.environment.configuration.redact).masked(text) if len(text) > limit else text,
            limit,
        )

    def _record_stage(self, stage: StageName, status: Any) -> Answer | None:
        """Record a stage's status and duration. Return None, so that a stage that has passed can end with this."""
        began, self._stage_began = self._stage_began, perf_counter()
        took = int((self._stage_began - began) * 1e4) / 10 or 0
        self.stages.append({"stage": stage, "status": status, "duration_ms": took})
        return None
