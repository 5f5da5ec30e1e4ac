"""Live events for readers over HTTP."""
