"""The tools that every project has. They are found by the entry point group `roundel.tools`."""
