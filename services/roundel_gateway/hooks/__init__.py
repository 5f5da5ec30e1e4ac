"""Deliveries that other systems make to `/v1/hooks/NAME`."""
