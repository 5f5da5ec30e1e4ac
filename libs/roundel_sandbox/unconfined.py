"""Runs a job with limits but no sandbox: for Roundel's own code, or for an operator who has turned the sandbox off."""

import os
import signal
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, Popen
from tempfile import TemporaryDirectory

from roundel_sandbox import mounts
from roundel_sandbox.jobs import Cancelled, JobNotStarted, SandboxJob, SandboxResult, never
from roundel_sandbox.limits import ulimits
from roundel_sandbox.monitor import watch
from roundel_sandbox.output_files import collect_files


def run_unconfined(job: SandboxJob, cancelled: Cancelled = never) -> SandboxResult:
    """Run a job with this process's rights. Only the limits on time, output and each process's size apply.

    The job starts in the source of the bind whose target is its `folder`. Binds mean nothing else here.
    """
    with TemporaryDirectory(prefix="roundel-job-", ignore_cleanup_errors=True) as home:
        (out := Path(home, "out")).mkdir()
        try:
            process = Popen(
                ["/bin/sh", "-c", f'{ulimits(job.limits, own_user_namespace=False)}; exec "$@"', "sh", *job.command],
                bufsize=0,
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                cwd=next((bind.source for bind in job.binds if bind.target == job.folder), home),
                env=mounts.environment(job, home, str(out)),
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise JobNotStarted(str(error)) from error
        folder = os.open(out, os.O_DIRECTORY)
        try:
            with process:
                try:
                    stop, stdout, stderr = watch(
                        process, job.stdin, job.limits, lambda: "cancelled" if cancelled() else None
                    )
                finally:
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(process.pid, signal.SIGKILL)
            if stop:
                return SandboxResult(None, stdout, stderr, stop)
            code = process.returncode
            return SandboxResult(
                code if code >= 0 else 128 - code, stdout, stderr, None, *collect_files(folder, job.limits)
            )
        finally:
            os.close(folder)
