"""The commands' output and prompts."""
