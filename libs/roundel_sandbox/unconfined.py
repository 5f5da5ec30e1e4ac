"""A job with limits and no sandbox: for our own code, or for an operator who has asked for that."""

import os
import signal
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, Popen
from tempfile import TemporaryDirectory

from roundel_sandbox import view
from roundel_sandbox.jobs import Cancelled, Job, NotStarted, Outcome, never
from roundel_sandbox.results import collect
from roundel_sandbox.usage import ulimits
from roundel_sandbox.watching import watch


def run_unconfined(job: Job, cancelled: Cancelled = never) -> Outcome:
    """It sees and can do all that we can. Only the limits on time, output and each process's size hold.

    It starts in the source of the bind whose target is its `folder`. Binds mean nothing else here.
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
                env=view.environment(job, home, str(out)),
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise NotStarted(str(error)) from error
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
                return Outcome(None, stdout, stderr, stop)
            code = process.returncode
            return Outcome(code if code >= 0 else 128 - code, stdout, stderr, None, *collect(folder, job.limits))
        finally:
            os.close(folder)
