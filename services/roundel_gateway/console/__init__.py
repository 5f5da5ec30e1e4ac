"""The web console: its files, and the sessions through which a browser uses the API."""
