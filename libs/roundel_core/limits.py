"""The default limits on a run."""

MAX_EVENTS = 200_000
MAX_NESTING = 3
MAX_FAN_OUT = 1000
ITEMS_AT_ONCE = 50
"""The `concurrency` of a `for_each` that sets none."""
MAX_STEP_DEPTH = 64
"""The deepest nesting of steps. Definitions cannot contain each other, but a plan may call its own workflow."""
