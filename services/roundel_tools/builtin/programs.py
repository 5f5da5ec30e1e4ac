"""Runs a model's code in the sandbox.

The file root is mounted read-only, since no mount can forbid a file that does not exist yet, such as `tools/new.py`.
What the code leaves in `$OUT` is saved afterwards, file by file, under the rules of `write_file`.
"""

import sys
from collections.abc import Sequence
from typing import Annotated, Any

import structlog
from pydantic import Field

import roundel_sandbox
from roundel.tools import ToolContext, ToolError, tool
from roundel_contracts.built_in_tools import SandboxConfig
from roundel_sandbox import Bind, JobNotStarted, NoSandbox, SandboxJob, SandboxLimits, SandboxResult
from roundel_tools.builtin.files import save
from roundel_tools.pipeline.environment import environment_of
from roundel_values.json_values import clean_text

_WORKSPACE = "/workspace"
_MIB = 1024 * 1024
_TAIL_CHARS = 1500

_SHELL = 'command -v bash >/dev/null && exec bash -c "$1"; exec sh -c "$1"'
_REPL = """
import ast, linecache, sys, traceback

def main(source, names):
    linecache.cache["<code>"] = len(source), None, source.splitlines(True), "<code>"
    try:
        body = ast.parse(source, "<code>").body
        last = [body.pop()] if body and isinstance(body[-1], ast.Expr) else []
        exec(compile(ast.Module(body, []), "<code>", "exec"), names)
        if last:
            exec(compile(ast.Interactive(last), "<code>", "single"), names)
    except Exception as error:
        frames = None if isinstance(error, SyntaxError) else error.__traceback__.tb_next
        traceback.print_exception(type(error), error, frames)
        sys.exit(1)

sys.path.append("")
ours, sys.modules["__main__"] = sys.modules["__main__"], type(sys)("__main__")
main(sys.stdin.read(), vars(sys.modules["__main__"]))
"""

logger = structlog.get_logger()


@tool(effect="write", repeat_writes=True)
def shell(ctx: ToolContext, command: Annotated[str, Field(min_length=1, max_length=30_000)]) -> dict[str, Any]:
    """Run a bash command in a sandbox with no network. It starts among the workspace's files, which are read-only.

    To create or replace the file PATH, write $OUT/PATH: it is saved when the command ends. /tmp lasts for one call.
    """
    return _report(ctx, _run(ctx, ["sh", "-c", _SHELL, "sh", command], b""))


@tool(effect="write", repeat_writes=True)
def python_repl(ctx: ToolContext, code: Annotated[str, Field(min_length=1, max_length=1_000_000)]) -> dict[str, Any]:
    """Run Python in a sandbox with no network, printing the value of a last expression. Variables last for one call.

    It starts among the workspace's files, which are read-only. To create or replace the file PATH, write PATH in the
    folder os.environ["OUT"]: it is saved unless the code raises.
    """
    outcome = _run(ctx, [sys.executable, "-P", "-u", "-X", "utf8", "-c", _REPL], code.encode())
    if outcome.exit_code != 0:
        raise ToolError(f"The code ended with status {outcome.exit_code}, and nothing was saved.{_tails(outcome)}")
    return _report(ctx, outcome)


def _run(ctx: ToolContext, command: Sequence[str], stdin: bytes) -> SandboxResult:
    def cancelled() -> bool:
        return ctx.cancelled

    environment, root = environment_of(ctx), ctx.path(".")
    config = environment.configuration.sandbox
    workspace = Bind(root, _WORKSPACE, hidden=environment.hidden(root, cancelled))
    private = [environment.project, environment.data, environment.root]
    job = SandboxJob(command, [workspace], _WORKSPACE, stdin, private=private, limits=limits_of(config))
    try:
        try:
            outcome = roundel_sandbox.run(job, cancelled)
        except NoSandbox as error:
            if config.required:
                raise ToolError(
                    "Nothing was run, because there is no sandbox. The operator can mend that, or let code run "
                    f"unconfined with `sandbox: {{required: false}}` in roundel.yaml. {error}"
                ) from None
            logger.warning("running_unconfined", reason=str(error))
            outcome = roundel_sandbox.run_unconfined(job, cancelled)
    except JobNotStarted as error:
        raise ToolError(f"Nothing was run, because the sandbox could not be set up: {error}.") from None
    if outcome.stopped:
        raise ToolError(f"{why_stopped(outcome.stopped, config)} Nothing was saved.{_tails(outcome)}")
    return outcome


def limits_of(config: SandboxConfig) -> SandboxLimits:
    return SandboxLimits(
        seconds=config.timeout_seconds,
        memory_bytes=config.memory_mb * _MIB,
        processes=config.processes,
        disk_bytes=config.disk_mb * _MIB,
        output_bytes=config.output_bytes,
    )


def why_stopped(stop: roundel_sandbox.StopReason, config: SandboxConfig) -> str:
    return {
        "cancelled": "It was stopped, because the call was cancelled or its time was up.",
        "time": f"It was stopped after {config.timeout_seconds:g} s (sandbox.timeout_seconds).",
        "memory": f"It was stopped for using over {config.memory_mb} MiB (sandbox.memory_mb).",
        "processes": f"It was stopped for having over {config.processes} processes and threads (sandbox.processes).",
        "output": "It was stopped for flooding its output. Print less.",
    }[stop]


def _report(ctx: ToolContext, outcome: SandboxResult) -> dict[str, Any]:
    saved: list[str] = []
    refused = [f"{name!r} is not a readable, regular file, or is beyond the limits." for name in outcome.left_out]
    for name, content in outcome.files.items():
        try:
            if ctx.cancelled:
                raise ToolError(f"{name!r} came after the call was cancelled.")
            save(ctx, ctx.path(name, write=True), name, content)
            saved.append(clean_text(name))
        except ToolError as error:
            refused.append(str(error))
    more = {"stderr": _text(outcome.stderr), "saved": saved, "not_saved": refused}
    return {"exit_code": outcome.exit_code, "stdout": _text(outcome.stdout)} | {k: v for k, v in more.items() if v}


def _tails(outcome: SandboxResult) -> str:
    streams = {"stdout": _text(outcome.stdout), "stderr": _text(outcome.stderr)}
    return "".join(
        f"\n{name if len(text) <= _TAIL_CHARS else f'The end of {name}'}:\n{text[-_TAIL_CHARS:].rstrip()}"
        for name, text in streams.items()
        if text
    )


def _text(printed: bytes) -> str:
    text = printed.decode(errors="replace")
    if (text.count("\0") + text.count("\ufffd")) * 4 > len(text) > 16:
        return "[Binary data. Write it to a file in $OUT.]"
    return text
