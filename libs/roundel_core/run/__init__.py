"""A run: its state, the events that evolve it, and the decider."""
