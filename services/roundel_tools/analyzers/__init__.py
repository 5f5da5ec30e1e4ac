"""Tools that measure a Python repository. Every worker imports `tools` and `reports`; the rest waits for a call."""
