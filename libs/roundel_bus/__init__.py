"""NATS: a fast carrier that may lose, repeat and reorder. Nothing here is the truth."""
