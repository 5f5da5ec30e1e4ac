"""A team as a step: the members that its strategy asks for."""
