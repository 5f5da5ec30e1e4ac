"""Who may ask what, and how much: workspaces, members, keys, tokens and origins."""
