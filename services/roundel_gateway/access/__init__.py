"""Access control: workspaces, members, API keys, run tokens, rate limits and CORS."""
