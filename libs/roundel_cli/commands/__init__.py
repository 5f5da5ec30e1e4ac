"""The commands, each with its options and its implementation. `main.py` lists them."""
