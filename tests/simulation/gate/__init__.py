"""A simulation of the write gate: random nested definitions, played out and judged by an independent oracle."""
