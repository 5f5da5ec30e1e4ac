"""What starts runs with nobody asking: schedules."""
