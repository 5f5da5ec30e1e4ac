"""The default limits on a run."""

MAX_EVENTS = 200_000
MAX_NESTING = 3
MAX_FAN_OUT = 1000
ITEMS_AT_ONCE = 50
"""Of a `for_each` that states no `concurrency`."""
MAX_STEP_DEPTH = 64
"""Named definitions cannot contain each other, but a plan may call the workflow that it is in."""
