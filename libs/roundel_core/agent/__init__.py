"""The parts of an agent that need no run: its conversation, prompts, reminders and choice of model."""
