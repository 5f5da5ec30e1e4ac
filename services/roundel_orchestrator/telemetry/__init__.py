"""Metrics and spans, made from the events that runs commit."""
