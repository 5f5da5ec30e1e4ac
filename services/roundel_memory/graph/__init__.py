"""The knowledge graph: drawn from documents and finished runs, and read by search, neighbours and paths."""
