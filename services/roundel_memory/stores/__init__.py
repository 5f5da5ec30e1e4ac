"""Where the vectors of chunks are kept: one contract, and an adapter for each store."""
