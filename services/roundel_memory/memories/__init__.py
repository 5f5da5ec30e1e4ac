"""Long-term memories: their storage, recall and snapshots."""
