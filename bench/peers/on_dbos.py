"""The agent loop on DBOS: one async workflow a run, whose steps each commit before the next begins.

- Workflows are called directly, with no queue to poll.
- 8 threads and 8 connections, and no ping before each use of one. This beat the defaults, and so did 4 threads.
- DBOS's own JSON serializer, because the default, pickle in base64, stores a fifth more and is no faster.
- Statements are prepared at psycopg's default threshold. Preparing on first use breaks DBOS's migrations.
- No telemetry, and only errors are logged.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from conversation import Agent, Message, opening, read, reply
from dbos import DBOS, DBOSPortableJSONSerializer


@DBOS.step()
async def model(messages: list[Message], turns: int) -> Message:
    return reply(messages, turns)


@DBOS.step()
async def tool(call: dict[str, Any]) -> Message:
    return read(call)


@DBOS.workflow()
async def loop(messages: list[Message], turns: int) -> str:
    while True:
        messages.append(answer := await model(messages, turns))
        if "tool_calls" not in answer:
            return answer["content"]
        messages.append(await tool(answer["tool_calls"][0]))


async def agent(turns: int) -> list[Message]:
    # The workflow extends this list in place. Returning the conversation from it would store every message twice.
    messages = opening()
    await loop(messages, turns)
    return messages


@asynccontextmanager
async def launch(database_url: str) -> AsyncIterator[Agent]:
    DBOS(
        config={
            "name": "agent-loop",
            "system_database_url": database_url,
            "sys_db_pool_size": 8,
            "max_executor_threads": 8,
            "db_engine_kwargs": {"pool_pre_ping": False},
            "serializer": DBOSPortableJSONSerializer(),
            "enable_otlp": False,
            "log_level": "ERROR",
        }
    )
    DBOS.launch()
    try:
        yield agent
    finally:
        DBOS.destroy()
