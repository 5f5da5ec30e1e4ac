"""Plugins: their installations, their sandboxed processes, and the marketplace."""
