"""Live event streams over HTTP."""
