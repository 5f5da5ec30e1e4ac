"""The memory service: documents and their search, long-term memories, and the knowledge graph."""
