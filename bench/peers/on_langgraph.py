"""The agent loop on LangGraph: a model node and a tool node, checkpointed to Postgres.

- `durability="sync"`, the only mode in which a step is committed before the next begins.
- A saver for each run, over one pool. A saver holds a lock around every query, so a shared one would use a single
  connection at a time. 20 connections were no faster than 8.
- Statements are prepared on first use. The saver pipelines its writes by itself, and turning that off gained nothing.
- Async nodes, which need no thread; plain concatenation for a reducer, with none of the id matching of `add_messages`;
  no tracing.
- The `DeltaChannel` takes a snapshot only as often as LangGraph insists. Its default, every 100 updates, stores more
  in long runs to shorten the replay on resuming, which this workload does not measure.
"""

import operator
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Annotated, TypedDict

from conversation import Agent, Message, opening, read, reply
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langsmith import tracing_context
from psycopg_pool import AsyncConnectionPool


def extend(messages: list[Message], writes: Sequence[list[Message]]) -> list[Message]:
    return messages + [message for write in writes for message in write]


class WholeState(TypedDict):
    messages: Annotated[list[Message], operator.add]
    turns: int


class DeltaState(TypedDict):
    messages: Annotated[list[Message], DeltaChannel(extend, snapshot_frequency=5000)]
    turns: int


# The state is not annotated below: LangGraph would take the annotation as the node's own schema.
async def model(state):
    return {"messages": [reply(state["messages"], state["turns"])]}


async def tool(state):
    return {"messages": [read(state["messages"][-1]["tool_calls"][0])]}


async def after_model(state):
    return "tool" if "tool_calls" in state["messages"][-1] else END


def build(state: type) -> CompiledStateGraph:
    graph = StateGraph(state)
    graph.add_node(model)
    graph.add_node(tool)
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", after_model, ["tool", END])
    graph.add_edge("tool", "model")
    return graph.compile()


@asynccontextmanager
async def launch(database_url: str, *, delta: bool) -> AsyncIterator[Agent]:
    graph = build(DeltaState if delta else WholeState)
    options = {"autocommit": True, "prepare_threshold": 0}
    async with AsyncConnectionPool(database_url, min_size=8, kwargs=options, open=False) as pool:
        await pool.wait()
        await AsyncPostgresSaver(pool).setup()

        async def agent(turns: int) -> list[Message]:
            saver = AsyncPostgresSaver(pool)
            config = {"configurable": {"thread_id": str(uuid.uuid4())}, "recursion_limit": 2 * turns + 2}
            own = graph.copy({"checkpointer": saver})
            state = await own.ainvoke({"messages": opening(), "turns": turns}, config, durability="sync")
            return state["messages"]

        with tracing_context(enabled=False):
            yield agent
