"""Carries out the effects that runs commit: one dispatcher, and a sender for each kind of effect."""
