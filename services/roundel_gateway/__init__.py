"""The HTTP API. It owns workspaces and keys, replays runs for readers, and forwards other requests over NATS."""
