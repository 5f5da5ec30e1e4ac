"""Postgres, the source of truth: the event log, leases, migrations and projections."""
