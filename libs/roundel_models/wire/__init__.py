"""What the adapters of the three wire formats share."""
