"""How a client on the same machine finds `roundel dev`."""

DATA_FOLDER = ".roundel"
"""The name of the data folder in a project, unless `--data` or `ROUNDEL_DATA` gives another."""

CLIENT_FILE = "client.json"
"""The file in the data folder with the gateway's `url`, and the admin `key` if `roundel dev` generated it."""
