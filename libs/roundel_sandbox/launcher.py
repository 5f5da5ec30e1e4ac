"""Launches one job under bubblewrap, and waits for its last process to end."""

import json
import os
import selectors
import signal
from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import PIPE, Popen, TimeoutExpired
from time import monotonic

from roundel_sandbox import mounts
from roundel_sandbox.jobs import Cancelled, JobNotStarted, SandboxJob, SandboxResult
from roundel_sandbox.limits import exceeded_limit, ulimits
from roundel_sandbox.monitor import TICK_SECONDS, watch
from roundel_sandbox.output_files import collect_files

_START_SECONDS = 30
_END_SECONDS = 10

# The command waits for our word. Until then the sandbox runs nothing but this, so what we open in it can be trusted;
# and if we die before bubblewrap has asked to die with us, the word never comes.
_HANDSHAKE = 'echo && read -r _ && exec "$@"'


def confine(bubblewrap: Path, job: SandboxJob, cancelled: Cancelled) -> SandboxResult:
    """Run a job under this bubblewrap. The sandbox dies with the calling thread, and so with the process."""
    with ExitStack() as cleanup:
        try:
            process, info = _launch(bubblewrap, job, cleanup)
            if not _is_ready(process, cancelled):
                return SandboxResult(None, stopped="cancelled")
            first = json.loads(os.pread(info, 4096, 0))["child-pid"]
            handle = _closing(os.pidfd_open(first), cleanup)
            proc = _closing(os.open(f"/proc/{first}/root/proc", os.O_DIRECTORY), cleanup)
            # This keeps the folder after the sandbox has gone, with nothing on the host's disk to clean up.
            out = _closing(os.open(f"/proc/{first}/root{mounts.OUT}", os.O_DIRECTORY), cleanup)
        except (OSError, ValueError) as error:
            raise JobNotStarted(str(error)) from error
        try:
            stop, stdout, stderr = watch(
                process,
                b"\n" + job.stdin,
                job.limits,
                lambda: "cancelled" if cancelled() else exceeded_limit(proc, job.limits),
            )
        finally:
            _end_all(handle)
        if stop:
            return SandboxResult(None, stdout, stderr, stop)
        return SandboxResult(process.returncode, stdout, stderr, None, *collect_files(out, job.limits))


def _launch(bubblewrap: Path, job: SandboxJob, cleanup: ExitStack) -> tuple[Popen[bytes], int]:
    options, info = (_closing(os.memfd_create(name), cleanup) for name in ("options", "info"))
    words = [os.fsencode(word) for word in mounts.arguments(job)]
    if any(b"\0" in word for word in words):  # It would end the word, and what follows would be taken for an option.
        raise ValueError("a path or a variable holds a NUL character")
    os.pwrite(options, b"\0".join(words) + b"\0", 0)  # Not on the command line, which every user of the host can read.
    script = f"{ulimits(job.limits, own_user_namespace=True)}; {_HANDSHAKE}"
    process = Popen(
        [bubblewrap, "--args", str(options), "--info-fd", str(info), "/bin/sh", "-c", script, "sh", *job.command],
        bufsize=0,
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
        env={},  # bubblewrap stays as the sandbox's first process, whose environment the others can read.
        pass_fds=(options, info),
        start_new_session=True,  # Ctrl-C at a terminal lets calls in flight finish.
    )
    cleanup.enter_context(process)
    cleanup.callback(process.kill)
    return process, info


def _is_ready(process: Popen[bytes], cancelled: Cancelled) -> bool:
    """Wait for the sandbox's handshake. Return False if the job was cancelled first."""
    assert process.stdout
    deadline = monotonic() + _START_SECONDS
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        while not selector.select(TICK_SECONDS):
            if cancelled():
                return False
            if monotonic() > deadline:
                raise JobNotStarted(f"bubblewrap was not ready after {_START_SECONDS} s")
    if process.stdout.read(1):
        return not cancelled()
    with suppress(TimeoutExpired):
        raise JobNotStarted(process.communicate(timeout=_END_SECONDS)[1].decode(errors="replace").strip())
    raise JobNotStarted("bubblewrap failed, and did not say why")


def _end_all(first: int) -> None:
    """Kill the sandbox's first process and wait for it.

    The kernel reports its end only after all the others have ended.
    """
    with suppress(ProcessLookupError):
        signal.pidfd_send_signal(first, signal.SIGKILL)
    with selectors.DefaultSelector() as selector:
        selector.register(first, selectors.EVENT_READ)
        selector.select(_END_SECONDS)


def _closing(descriptor: int, cleanup: ExitStack) -> int:
    cleanup.callback(os.close, descriptor)
    return descriptor
