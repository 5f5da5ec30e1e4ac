"""Collections and their documents: taking them in, replacing them and deleting them."""
