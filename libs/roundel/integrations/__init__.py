"""`durable(agent)` for other frameworks. Each module imports its framework, and has an extra of its own."""
