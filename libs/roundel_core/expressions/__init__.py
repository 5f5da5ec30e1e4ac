"""References and conditions: the two small languages of definitions and rules."""
