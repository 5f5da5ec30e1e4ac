import subprocess
import sys
from pathlib import Path

import pytest

from roundel_sandbox import Bind, JobNotStarted, SandboxJob, SandboxLimits, run, run_unconfined
from tests.support.sleepers import Sleepers
from tests.support.waiting import until
from tests.support.web import Site, page

MIB = 1024 * 1024

either_way = pytest.mark.parametrize("runner", [run, run_unconfined])


def sh(script, **options):
    return SandboxJob(["sh", "-c", script], **options)


def python(code, **options):
    return SandboxJob([sys.executable, "-c", code], **options)


@either_way
def test_a_job_gets_its_input_and_gives_its_streams_status_and_files(runner):
    outcome = runner(sh('wc -c; echo oops >&2; mkdir "$OUT/a"; echo b >"$OUT/a/b"; exit 3', stdin=b"x" * MIB))
    assert (outcome.exit_code, outcome.stdout, outcome.stderr) == (3, b"1048576\n", b"oops\n")
    assert outcome.files == {"a/b": b"b\n"}


@either_way
def test_a_job_inherits_none_of_our_environment(runner, monkeypatch):
    monkeypatch.setenv("OURS", "s3cret")
    printed = runner(sh("env", environment={"GIVEN": "yes"})).stdout
    assert (b"GIVEN=yes" in printed, b"s3cret" in printed) == (True, False)


def test_a_job_sees_only_its_own_processes_and_no_environment_of_ours_in_them(monkeypatch):
    monkeypatch.setenv("OURS", "s3cret")
    assert run(sh("echo /proc/[0-9]*")).stdout == b"/proc/1 /proc/2\n"
    assert b"s3cret" not in run(sh("cat /proc/1/environ")).stdout


def test_a_job_has_no_network_unless_it_is_given_one():
    with Site({"/": page(b"hello")}) as site:
        code = f"import http.client as h; c = h.HTTPConnection('{site.place}'); c.request('GET', '/'); c.getresponse()"
        assert (b"ConnectionRefusedError" in run(python(code)).stderr, site.asked) == (True, [])
        assert (run(python(code, network=True)).exit_code, len(site.asked)) == (0, 1)


def test_a_job_sees_only_what_is_bound_and_writes_only_where_it_may(tmp_path):
    for name in ("shown", "open", "unbound"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(name)
    binds = [Bind(tmp_path / "shown", "/shown"), Bind(tmp_path / "open", "/open", writable=True)]
    script = f"cat /shown/file {tmp_path}/unbound/file; echo new >/shown/file; echo new >/open/file"
    assert run(sh(script, binds=binds)).stdout == b"shown"
    assert [(tmp_path / name / "file").read_text() for name in ("shown", "open")] == ["shown", "new\n"]


@pytest.mark.parametrize("neighbours", [0, 250], ids=["left out", "covered"])
def test_what_is_hidden_in_a_bind_cannot_be_read(tmp_path, neighbours):
    for name in ("key", "keys/key", "deep/key", "deep/keys/key", "deep/plain", *map(str, range(neighbours))):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_text("s3cret" if "key" in name else "plain")
    (tmp_path / "link").symlink_to("key")
    bind = Bind(tmp_path, "/w", hidden=[*map(Path, ("key", "keys", "deep/key", "deep/keys"))])
    job = sh("cat key link keys/key deep/key deep/keys/key deep/plain", binds=[bind], folder="/w")
    assert run(job).stdout == b"plain"


@either_way
def test_a_job_that_outruns_its_time_is_stopped(runner):
    outcome = runner(sh("while :; do :; done", limits=SandboxLimits(seconds=0.2)))
    assert (outcome.stopped, outcome.exit_code) == ("time", None)


@either_way
def test_no_process_can_allocate_more_than_the_limit(runner):
    assert (
        b"MemoryError" in runner(python("bytearray(200 * 2**20)", limits=SandboxLimits(memory_bytes=64 * MIB))).stderr
    )


def test_processes_that_together_hold_more_than_the_limit_are_stopped():
    code = "import os, signal; os.fork(); os.fork(); held = b'x' * 30 * 2**20; signal.pause()"
    assert run(python(code, limits=SandboxLimits(memory_bytes=64 * MIB))).stopped == "memory"


def test_too_many_processes_are_stopped():
    job = sh("for n in $(seq 12); do sleep 100 & done; wait", limits=SandboxLimits(processes=8))
    assert run(job).stopped == "processes"


def test_the_temporary_folder_has_a_size():
    job = sh("for name in a b; do head -c 800000 /dev/zero >/tmp/$name; done", limits=SandboxLimits(disk_bytes=MIB))
    assert b"No space left" in run(job).stderr


@either_way
def test_long_output_keeps_its_start_and_end_and_endless_output_is_stopped(runner):
    limits = SandboxLimits(output_bytes=12, flood_bytes=MIB)
    kept = runner(sh("seq 10000", limits=limits)).stdout
    assert kept == b"1\n2\n3\n\n[Cut: 48882 bytes are left out here.]\n10000\n"
    assert runner(sh("yes", limits=limits)).stopped == "output"


def test_links_pipes_and_what_is_over_the_limit_are_left_out_of_the_files(tmp_path):
    (tmp_path / "ours").write_text("s3cret")
    script = f"cd $OUT; ln -s {tmp_path}/ours file; ln -s {tmp_path} folder; mkfifo pipe; truncate -s 2M big; >kept"
    outcome = run(sh(script, limits=SandboxLimits(result_bytes=MIB)))
    assert (outcome.files, outcome.left_out) == ({"kept": b""}, ["big", "file", "folder", "pipe"])


def test_the_files_are_bounded_in_number():
    outcome = run(sh("cd $OUT; touch $(seq 9)", limits=SandboxLimits(result_files=3)))
    assert (len(outcome.files), outcome.left_out) == (3, ["*"])


def test_cancelling_ends_every_process_even_one_that_detached_itself():
    sleepers = Sleepers()
    job = sh(f"trap '' TERM; (setsid {sleepers.command} &); {sleepers.command} & wait")
    assert (run(job, lambda: sleepers.count() == 2).stopped, sleepers.count()) == ("cancelled", 0)


def test_cancelling_an_unconfined_job_ends_its_process_group():
    sleepers = Sleepers()
    assert run_unconfined(sh(f"{sleepers.command} & wait"), lambda: sleepers.count() == 1).stopped == "cancelled"
    until(lambda: sleepers.count() == 0)


def test_what_a_job_leaves_in_the_background_ends_with_it():
    sleepers = Sleepers()
    job = sh(f'{sleepers.command} & until [ "$(cat /proc/$!/comm)" = sleep ]; do :; done')
    assert (run(job).exit_code, sleepers.count()) == (0, 0)


def test_a_job_dies_with_the_process_that_started_it():
    sleepers = Sleepers()
    program = f"from roundel_sandbox import SandboxJob, run; run(SandboxJob({sleepers.command.split()}))"
    with subprocess.Popen([sys.executable, "-c", program]) as parent:
        try:
            until(sleepers.count)
        finally:
            parent.kill()
    until(lambda: sleepers.count() == 0, 10)


def test_a_job_that_cannot_be_set_up_says_why(tmp_path):
    with pytest.raises(JobNotStarted, match="missing"):
        run(sh("true", binds=[Bind(tmp_path / "missing", "/w")]))
    with pytest.raises(JobNotStarted, match="NUL"):
        run(sh("true", environment={"A": "b\0c"}))
