"""Runs: which orchestrator holds each, and how it is started, advanced and committed."""
