"""A plugin. Its code runs only in the sandbox."""
