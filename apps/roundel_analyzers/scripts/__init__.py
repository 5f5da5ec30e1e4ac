"""Scripts whose source is passed to a child Python. None may import Roundel, which the sandbox need not mount."""
