"""Prices, labels and tracking for a small shop's parcels."""
