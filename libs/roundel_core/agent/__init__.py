"""What an agent is made of, apart from any run: its conversation, wording, reminders and choice of model."""
