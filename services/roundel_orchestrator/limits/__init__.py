"""Limits on how many runs are under way: a definition's `concurrency_limit`, and a workspace's `active_runs`."""
