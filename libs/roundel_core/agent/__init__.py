"""An agent: its conversation, and the loop of model calls and tool calls."""
