"""Tool calls: an agent's, and the one that a `tool:` member is."""
