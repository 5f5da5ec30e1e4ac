"""Chat Completions, MCP, AG-UI and A2A. Each module translates one to `exposed`, `starts` and `follower`."""
