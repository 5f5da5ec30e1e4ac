"""What the commands do. `main.py` and `nouns/` declare them, and import a module here only to run it."""
