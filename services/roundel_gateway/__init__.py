"""The HTTP API. Owns workspaces and keys, replays runs for readers, and passes all else on over NATS."""
