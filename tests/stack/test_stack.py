import os
import subprocess
import sys

import nats
import pytest

from roundel_stack import Stack, StackError
from roundel_stack.daemon import tag_of
from roundel_stack.processes import list_processes, read_ps
from tests.stack.observing import family, mode, query, survivors

OWNER = """
import pathlib, sys, roundel_stack
with roundel_stack.Stack(pathlib.Path(sys.argv[1])) as stack:
    print(stack.postgres.pid, stack.nats.pid, flush=True)
    sys.stdin.read()
"""


def test_the_servers_run_in_sessions_of_their_own_until_the_block_ends(tmp_path):
    said = []
    with Stack(tmp_path / "new/stack", on_progress=said.append) as stack:
        pids = [stack.postgres.pid, stack.nats.pid]
        assert [os.getsid(pid) for pid in pids] == pids
        assert mode(stack.folder) == 0o700
        processes = family(pids[0]) | family(pids[1])
    assert not survivors(processes)
    assert "Creating the database …" in said

    said.clear()
    with stack:
        assert said == []


def test_only_the_wanted_servers_start(tmp_path):
    with Stack(tmp_path, postgres=False) as stack:
        assert stack.postgres is None and stack.nats.pid
    assert not (tmp_path / "postgres").exists()


def test_a_second_owner_is_told_of_the_first_and_disturbs_nothing(tmp_path):
    with Stack(tmp_path, postgres=False) as first:
        with pytest.raises(StackError, match=f"in use by process {os.getpid()}"), Stack(tmp_path):
            pass
        assert first.nats.pid


def test_when_one_server_fails_the_other_is_stopped_and_the_folder_freed(tmp_path):
    (tmp_path / "postgres/data").mkdir(parents=True)
    stack = Stack(tmp_path)
    with pytest.raises(StackError, match="PG_VERSION is missing"), stack:
        pass
    assert stack.nats.url and stack.nats.pid is None
    with Stack(tmp_path, postgres=False):
        pass


def test_a_folder_that_cannot_be_made_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StackError, match="Could not use"), Stack(tmp_path / "file/stack"):
        pass


async def test_a_start_after_the_owner_was_killed_finds_its_data_and_ends_its_orphans(tmp_path, postgres, bus):
    command = [sys.executable, "-c", OWNER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        orphans = [int(pid) for pid in owner.stdout.readline().split()]
        await query(postgres, "CREATE TABLE notes AS SELECT 'kept' AS note")
        url = bus.url
        owner.kill()
    assert len(survivors(orphans)) == 2

    with Stack(tmp_path) as stack:
        assert not survivors(orphans)
        assert await query(stack.postgres, "SELECT note FROM notes") == "kept"
        assert stack.nats.url == url
        await (await nats.connect(url)).close()


def test_a_process_that_only_mentions_a_server_is_left_alone(postgres):
    command = [sys.executable, "-c", "input()", "postgres", postgres.url, tag_of(postgres.folder)]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as bystander:
        postgres.kill()
        bystander.communicate(b"\n")
    assert bystander.returncode == 0


@pytest.mark.skipif(not os.access("/bin/ps", os.X_OK), reason="needs ps")
def test_ps_describes_a_server_as_proc_does(bus):
    bus.start()
    [server] = [process for process in list_processes() if process.pid == bus.pid]
    assert server in list(read_ps())


def test_importing_loads_nothing_heavy():
    script = "import sys, roundel_stack; assert not {'httpx2', 'rattler'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
