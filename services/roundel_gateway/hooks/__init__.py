"""Incoming hooks: the deliveries that other systems send to `/v1/hooks/NAME`."""
