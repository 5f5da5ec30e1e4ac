"""Signals: kept from when they are sent until a run takes them."""
