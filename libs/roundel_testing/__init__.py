"""Replays recorded runs against a project, and the pytest plugin. Importing this loads nothing else."""
