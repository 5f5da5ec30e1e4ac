"""The `roundel` command. `main.py` declares it, and imports the rest only when it is used."""
