"""The worker's side of its child processes: it starts them, sends them requests, and replaces those that fail."""
