"""The orchestrator service: it owns runs, definitions and schedules, and makes the model calls."""
