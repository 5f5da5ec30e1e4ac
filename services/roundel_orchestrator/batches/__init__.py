"""Batches: one action on all the runs that a filter finds."""
