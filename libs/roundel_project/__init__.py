"""Reads a project folder, and says of each problem in it the file, the line, the key and the remedy."""
