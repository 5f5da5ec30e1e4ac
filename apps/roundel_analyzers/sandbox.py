"""Runs a program on a copy of a repository, in the sandbox."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import structlog

import roundel_sandbox
from roundel.tools import ToolError
from roundel_analyzers.environments import PythonEnvironment
from roundel_analyzers.repository import Repository
from roundel_sandbox import Bind, JobNotStarted, NoSandbox, SandboxJob, SandboxResult
from roundel_tools.builtin.programs import limits_of, why_stopped
from roundel_tools.pipeline.environment import environment_of

PYTHON = (sys.executable, "-I")
"""Roundel's Python in isolated mode, so that a repository's own `ruff.py` or `json.py` is not imported."""

_OUTPUT_BYTES = 64 * 1024 * 1024
_READ_STATICALLY = (".py", ".pyi", ".ipynb", ".toml", ".gitignore", ".ignore")

logger = structlog.get_logger()


def require(*programs: str) -> None:
    if missing := [name for name in programs if find_spec(name) is None]:
        raise ToolError(
            f"This analyzer needs {' and '.join(missing)}, which the tools service lacks. "
            'Install Roundel there with its extra, as in: pip install ".[analyzers]", or make up EXTRAS=analyzers'
        )


def script(name: str) -> str:
    return (Path(__file__).with_name("scripts") / f"{name}.py").read_text()


def run_static(repository: Repository, program: str, command: Sequence[str]) -> Any:
    """Return the JSON that a program prints. It may run unsandboxed, so it must run none of the repository's code."""
    spec = {
        "command": command,
        "files": [*(file for file in repository.files if file.endswith(_READ_STATICALLY)), *repository.scripts],
        "folders": [".git"] if os.path.lexists(repository.root / ".git") else [],  # ruff needs it to use .gitignore.
    }
    outcome = _run(repository, spec, (), may_be_unconfined=True)
    try:
        if outcome.exit_code == 0:
            return json.loads(outcome.stdout)
    except ValueError:
        pass
    raise failure(repository, program, outcome)


def run_repository_code(
    repository: Repository,
    command: Sequence[str],
    environment: PythonEnvironment,
    path_variable: str | None,
    added: Mapping[str, str] | None = None,
) -> SandboxResult:
    """Run a command that executes the repository's code, with `path_variable` set to the copy's import roots."""
    spec = {
        "command": command,
        "files": repository.files,
        "folders": repository.folders,
        "links": repository.links,
        "added": added or {},
        "path_variables": [path_variable] if path_variable else [],
    }
    # Analyzers are reads, which ask nobody, so a model's own code is never run unconfined.
    trusted = not added and not environment_of(repository.ctx).configuration.sandbox.required
    return _run(repository, spec, environment.binds, may_be_unconfined=trusted)


def failure(repository: Repository, program: str, outcome: SandboxResult) -> ToolError:
    if outcome.stopped:
        return ToolError(f"{program} did not finish. {stop_reason(repository, outcome)}")
    said = (outcome.stderr.strip() or outcome.stdout).decode(errors="replace").strip()
    return ToolError(f"{program} could not analyze the repository. It said: {said[-900:] or 'nothing.'}")


def stop_reason(repository: Repository, outcome: SandboxResult) -> str:
    assert outcome.stopped
    return why_stopped(outcome.stopped, environment_of(repository.ctx).configuration.sandbox)


def _run(
    repository: Repository, spec: dict[str, Any], binds: Sequence[Bind], *, may_be_unconfined: bool
) -> SandboxResult:
    def cancelled() -> bool:
        return repository.ctx.cancelled

    environment, root = environment_of(repository.ctx), repository.root
    usual = {"links": {}, "added": {}, "path_variables": [], "roots": repository.import_roots}
    job = SandboxJob(
        [*PYTHON, "-S", "-c", script("stage")],
        [*binds, Bind(root, str(root), hidden=repository.hidden)],  # In its own place, where its .venv expects to be.
        str(root),
        json.dumps(usual | spec).encode(),
        environment={"RAYON_NUM_THREADS": "2", "NO_COLOR": "1", "PYTHONDONTWRITEBYTECODE": "1"},
        private=[environment.project, environment.data, environment.root],
        limits=replace(limits_of(environment.configuration.sandbox), output_bytes=_OUTPUT_BYTES),
    )
    try:
        try:
            outcome = roundel_sandbox.run(job, cancelled)
        except NoSandbox as error:
            if not may_be_unconfined:
                raise ToolError(f"This runs the repository's code, and there is no sandbox for it. {error}") from None
            logger.warning("running_unconfined", reason=str(error))
            outcome = roundel_sandbox.run_unconfined(job, cancelled)
    except JobNotStarted as error:
        raise ToolError(f"Nothing was run, because the sandbox could not be set up: {error}.") from None
    if outcome.stopped == "cancelled":
        raise ToolError("The call was cancelled.")
    return outcome
