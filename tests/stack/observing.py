"""What the tests can see of a server from outside."""

import stat
from pathlib import Path

import asyncpg

from roundel_stack.processes import list_processes


async def query(postgres, sql):
    connection = await asyncpg.connect(postgres.url)
    try:
        return await connection.fetchval(sql)
    finally:
        await connection.close()


def family(pid):
    """A process and its children."""
    return {process.pid for process in list_processes() if pid in (process.pid, process.parent)}


def survivors(pids):
    return set(pids) & {process.pid for process in list_processes()}


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)
