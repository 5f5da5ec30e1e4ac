"""Definitions: stored in versions, checked, and pinned for each new run."""
