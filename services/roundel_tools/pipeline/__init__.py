"""The stages of one tool call, from validation to its formatted result. They run in a worker or in its child."""
