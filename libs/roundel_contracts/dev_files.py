"""How a client on the same machine finds `roundel dev`."""

DATA_FOLDER = ".roundel"
"""In the project, unless `--data` or `ROUNDEL_DATA` names another."""

CLIENT_FILE = "client.json"
"""In the data folder: the gateway's `url`, and the admin `key` if `roundel dev` made it."""
