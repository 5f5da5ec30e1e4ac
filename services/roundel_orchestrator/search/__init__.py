"""Finds runs by their words, metadata, error, starter and time."""
