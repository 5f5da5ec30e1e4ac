"""The worker: it takes tool calls from NATS, claims writes in Postgres, and sends the answers."""
