"""Postgres, the only truth: the event log, leases, migrations and projections."""
