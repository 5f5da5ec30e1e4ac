"""Reads the log: frames, views of a run at any event, forks, comparisons and replays."""
