"""What starts runs with nobody asking: schedules, and the cron and event triggers of workflows."""
