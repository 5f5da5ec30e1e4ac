"""Outgoing webhooks: sends a workspace's events to external endpoints."""
