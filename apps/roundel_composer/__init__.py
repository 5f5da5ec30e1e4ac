"""Turns a task in words into a team, and learns from finished runs which teams work."""

from pathlib import Path

DEFINITIONS = Path(__file__).with_name("definitions")
"""The built-in agent templates."""
