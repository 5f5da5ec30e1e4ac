"""Owns runs and definitions, and makes the model calls."""
