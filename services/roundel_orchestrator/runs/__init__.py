"""Runs: who owns each, how it is advanced and committed, and the effects that follow."""
