"""A simulation of one schedule under two orchestrators."""
