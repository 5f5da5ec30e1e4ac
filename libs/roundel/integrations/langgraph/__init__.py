"""`durable(graph)` for LangGraph: a copy of the graph whose model requests, tool calls and own nodes are steps."""

from roundel.integrations.langgraph.graph import DurableGraph, durable

__all__ = ["DurableGraph", "durable"]
