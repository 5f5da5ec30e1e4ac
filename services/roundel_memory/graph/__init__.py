"""The knowledge graph: built from documents and finished runs, and queried by name, neighbours and paths."""
