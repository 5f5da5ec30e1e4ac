"""Models that turn text into vectors, and that rerank passages."""
