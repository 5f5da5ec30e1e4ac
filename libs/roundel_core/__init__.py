"""The decisions of a run, as pure functions. Nothing here does IO, reads a clock or draws a random number."""
