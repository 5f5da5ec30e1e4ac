"""The tools of MCP servers. Imported only when one is configured, since the SDK takes a while to load."""
