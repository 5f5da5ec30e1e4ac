"""Threads and programs that users' code leaves running, which a fork lacks and the end of a process would stop."""

import sys
from pathlib import Path

import pytest

from tests.support.deployment import call, team
from tests.support.waiting import until

pytestmark = [pytest.mark.long, pytest.mark.skipif(sys.platform != "linux", reason="Only Linux lists them.")]

ALLOW = {"permissions": {"tools": {"*": "allow"}}}
ENGINE = """
import _thread, queue

asked = queue.SimpleQueue()

def work():
    while True:
        asked.get().put("done")

_thread.start_new_thread(work, ())  # Unknown to `threading`, as a native one is.

def query():
    asked.put(answer := queue.SimpleQueue())
    return answer.get()
"""
QUERIES = """
import pathlib, sys
sys.path.append(str(pathlib.Path(__file__).parent.with_name("site-packages")))
from engine import query
from roundel import tool

@tool(effect="read", timeout_seconds=5)
def by_name():
    return query()

@tool(timeout_seconds=5)
def by_import():
    import engine
    return engine.query()

@tool
def terminate():
    import multiprocessing, time
    forks = multiprocessing.get_context("fork")
    began = forks.Event()
    (sleeper := forks.Process(target=lambda: (began.set(), time.sleep(60)))).start()
    began.wait()
    sleeper.terminate()
    sleeper.join(10)
    return sleeper.exitcode
"""
JOBS = """
import asyncio, os, subprocess, threading, time
from ledger_tools import pass_through, record
from roundel import ToolContext, tool

@tool
async def begin(job: str, ctx: ToolContext):
    record("begin", ctx)
    if job == "program":
        subprocess.run("sleep 600 &", shell=True)
    if job == "thread":
        threading.Thread(target=time.sleep, args=(600,)).start()
    if job == "task":
        asyncio.create_task(asyncio.sleep(600))
    await asyncio.to_thread(pass_through, job, 0.05)
    return os.getpid()
"""


def test_tools_can_use_a_package_s_native_threads_and_end_their_own_forks(deploy):
    roundel = deploy("dev", configuration=ALLOW, files={"site-packages/engine.py": ENGINE, "tools/queries.py": QUERIES})
    assert [roundel.run(team(call(it))).output for it in ("by_name", "by_import", "terminate")] == ["done", "done", -15]


def test_an_idle_process_is_kept_for_the_work_that_a_call_left_behind(deploy):
    roundel = deploy("dev", configuration=ALLOW, files={"tools/jobs.py": JOBS})
    runs = {
        job: roundel.client.runs.start(team(call("begin", job=job)))
        for job in ("program", "thread", "task", "none", "last")
    }
    until(lambda: all(map(roundel.ledger, runs.values())))
    processes = {}
    for job, run in runs.items():
        roundel.open_gate(job)
        processes[job] = Path(f"/proc/{run.result(30)}")
    until(lambda: not processes["none"].exists(), 90)
    assert [job for job, it in processes.items() if not it.exists()] == ["none"]
