"""The kernel: a run, its steps and open effects, the scheduler of strategies, and the write gate."""
