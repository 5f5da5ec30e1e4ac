"""The calls that a plugin can make on its host."""
