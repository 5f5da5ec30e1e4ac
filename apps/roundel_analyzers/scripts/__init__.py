"""Programs that run in a child, from their text. None may import Roundel, which the sandbox need not show."""
