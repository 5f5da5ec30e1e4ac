"""Sends a workspace's events to endpoints outside."""
