"""Reads a project folder, and reports each problem with its file, line, key and remedy."""
