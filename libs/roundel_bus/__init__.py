"""The NATS transport, which may lose, repeat and reorder messages. Postgres is the source of truth."""
