"""The child processes in which a worker runs its users' code."""
