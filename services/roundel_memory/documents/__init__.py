"""Collections, and the ingestion, replacement and deletion of their documents."""
