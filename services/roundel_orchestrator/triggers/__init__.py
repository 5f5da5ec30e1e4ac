"""Starts runs without a request: schedules, and workflows' cron and event triggers."""
