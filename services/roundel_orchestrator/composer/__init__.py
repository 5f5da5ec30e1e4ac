"""Turns a task in words into a team, and learns from finished runs which teams work."""
