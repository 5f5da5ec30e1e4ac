"""An agent as a step: its loop of model calls and tool calls."""
