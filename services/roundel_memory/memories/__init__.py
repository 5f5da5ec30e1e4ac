"""Long-term memories: keeping them, recalling them, and snapshots of them."""
