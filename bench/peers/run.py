"""Measures one peer on the "agent loop" workload and prints the figures as a line of JSON.

Give it an empty database. Start-up, migrations and a warm-up are not counted. Every peer runs in this one process, on
uvloop, with what was allocated before the count frozen out of the garbage collector's reach.
"""

import argparse
import asyncio
import gc
import json
import time
from contextlib import AbstractAsyncContextManager
from importlib.metadata import version

import psycopg
import uvloop
from conversation import Agent, check

DISTRIBUTIONS = {"dbos": "dbos", "langgraph": "langgraph", "langgraph-delta": "langgraph"}
WARM_UP_TURNS = 2


def launch(engine: str, database_url: str) -> AbstractAsyncContextManager[Agent]:
    """Imports only the peer that is measured."""
    if engine == "dbos":
        import on_dbos

        return on_dbos.launch(database_url)
    import on_langgraph

    return on_langgraph.launch(database_url, delta=engine == "langgraph-delta")


def stored_bytes(database_url: str) -> int:
    """The size of every user table, with its indexes and TOAST."""
    with psycopg.connect(database_url) as connection:
        [(size,)] = connection.execute("SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables")
    return size


async def drive(agent: Agent, runs: int, at_once: int, turns: int) -> None:
    """Keeps `at_once` runs going until `runs` have finished."""
    waiting = iter(range(runs))

    async def lane() -> None:
        for _ in waiting:
            check(await agent(turns), turns)

    async with asyncio.TaskGroup() as lanes:
        for _ in range(at_once):
            lanes.create_task(lane())


async def measure(engine: str, database_url: str, runs: int, at_once: int, turns: int) -> dict[str, object]:
    async with launch(engine, database_url) as agent:
        await drive(agent, max(at_once, 5), at_once, WARM_UP_TURNS)
        gc.collect()
        gc.freeze()
        before = stored_bytes(database_url)
        started = time.perf_counter()
        await drive(agent, runs, at_once, turns)
        seconds = time.perf_counter() - started
        return {
            "steps": runs * (2 * turns + 1),
            "seconds": seconds,
            "bytes": stored_bytes(database_url) - before,
            "version": version(DISTRIBUTIONS[engine]),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=DISTRIBUTIONS)
    parser.add_argument("--database-url", required=True, help="an empty Postgres database")
    parser.add_argument("--runs", type=int, required=True, help="how many runs are counted")
    parser.add_argument("--at-once", type=int, required=True, help="how many runs go at the same time")
    parser.add_argument("--turns", type=int, required=True, help="tool calls in a run, which has 2 * TURNS + 1 steps")
    arguments = parser.parse_args()
    if min(arguments.runs, arguments.at_once) < 1 or arguments.turns < 0:
        parser.error("--runs and --at-once must be at least 1, and --turns at least 0")
    print(json.dumps(uvloop.run(measure(**vars(arguments)))))


if __name__ == "__main__":
    main()
