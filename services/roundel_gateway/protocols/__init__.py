"""Chat Completions, MCP, AG-UI and A2A. Each adapter builds on `exposed`, `run_starts` and `follower`."""
